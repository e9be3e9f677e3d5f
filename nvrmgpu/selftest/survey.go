package selftest

import "slices"

// report is what one block writes.
type report struct {
	// A place has the SM on which a thread started in its low half, and the one on which it ended
	// in its high half. The seal is the place XOR the seed, so it fits no other run and no blank.
	places, seals row
	signatures    signatures
}

// locate returns the SM on which the block ran, and how many threads vouch for that.
// The SM is NoSM if none does, or if the block was interrupted and went on elsewhere.
func (r *report) locate(seed uint32) (sm, witnesses int) {
	sm = NoSM
	for t, place := range r.places {
		if r.seals[t] != place^seed {
			continue
		}
		start, end := int(place&0xFFFF), int(place>>16)
		if witnesses++; witnesses == 1 {
			sm = start
		}
		if start != sm || end != sm {
			sm = NoSM
		}
	}
	return sm, witnesses
}

// survey keeps track of the SMs that a run has tested. It counts the different numbers,
// so whether a run passes does not depend on what they are.
type survey struct {
	// tested has those that gave the right answers in this run.
	tested []int
	// known serves to name an SM that says nothing. It starts with the kernel driver's numbers:
	// nvgpu and OpenRM both number the SMs by their places in a table, from 0 and with no gap.
	// A run that passes replaces them with the numbers that it saw.
	known []int
}

func newSurvey(sms int) survey {
	// A launch starts with fewer than sms tested, and has that many blocks.
	s := survey{tested: make([]int, 0, 2*sms), known: make([]int, sms)}
	for sm := range s.known {
		s.known[sm] = sm
	}
	return s
}

func (s *survey) begin() { s.tested = s.tested[:0] }

// read takes the reports of one launch, and says whether every SM has now been tested.
func (s *survey) read(reports []report, seed uint32, right *signatures) (complete bool, _ error) {
	silent := false
	for i := range reports {
		r := &reports[i]
		sm, witnesses := r.locate(seed)
		if witnesses == 0 {
			silent = true
			continue
		}
		for unit := IntegerUnit; unit <= TensorUnit; unit++ {
			if *r.signatures.of(unit) != *right.of(unit) {
				return false, wrongAnswer(unit, sm)
			}
		}
		if witnesses < threads {
			return false, wrongAnswer(WholeSM, sm)
		}
		if sm != NoSM && !slices.Contains(s.tested, sm) {
			s.tested = append(s.tested, sm)
		}
	}
	if silent {
		return false, wrongAnswer(WholeSM, s.onlyMissing(reports, seed))
	}
	if len(s.tested) < len(s.known) {
		return false, nil
	}
	copy(s.known, s.tested)
	return true, nil
}

// onlyMissing returns the known SM that gave none of the reports, or NoSM unless there is just one.
// Earlier launches do not count, since an SM may have died after it answered one of them.
func (s *survey) onlyMissing(reports []report, seed uint32) int {
	s.begin()
	for i := range reports {
		sm, _ := reports[i].locate(seed)
		s.tested = append(s.tested, sm)
	}
	missing, count := NoSM, 0
	for _, sm := range s.known {
		if !slices.Contains(s.tested, sm) {
			missing, count = sm, count+1
		}
	}
	if count != 1 {
		return NoSM
	}
	return missing
}
