package exec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nvrm-go/nvrm/internal/sim/gap"
	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/texture"
)

// architecture is what the executor must know of one SM version.
type architecture struct {
	family         *sass.Family
	maxSharedBytes int
	warpsPerSM     uint32
	probed         bool     // its programs tell an Observer what they do; see probe.go
	defects        *Defects // that its programs have, or nil; see defect.go
	generation
}

// generation is what several SM versions have in common.
type generation struct {
	uniformRegisters uint32
	headers          texture.Version
	// sharedWindowBytes is how many generic addresses stand for shared memory.
	sharedWindowBytes uint64
	// ownSharedAt is where a kernel's shared memory starts. If that is not 0, the system's share comes first.
	ownSharedAt int

	// The checks read these words of constant bank 0.
	stackPointerAt uint32 // the initial stack pointer
	scratchAt      uint32 // the offset of the shared memory that the driver gives to cooperative groups
	// workspaceAt holds %envreg1 and then %envreg2, which are the address of a cooperative launch's barrier.
	workspaceAt uint32
}

var (
	beforeHopper = generation{
		uniformRegisters: 63, headers: texture.Version1, sharedWindowBytes: windowSize,
		stackPointerAt: 0x28, scratchAt: 0x124, workspaceAt: 0x8c,
	}
	hopper = generation{
		uniformRegisters: 63, headers: texture.Version2, sharedWindowBytes: 4 << 30, ownSharedAt: 0x400,
		stackPointerAt: 0x28, scratchAt: 0x6c, workspaceAt: 0x44,
	}
	blackwell = generation{
		uniformRegisters: 80, headers: texture.Version2, sharedWindowBytes: 4 << 30, ownSharedAt: 0x400,
		stackPointerAt: 0x37c, scratchAt: 0x27c, workspaceAt: 0x254,
	}
)

// architectures has a row for each SM version that runs. Any other is refused, however close its number is.
var architectures = map[int]*architecture{
	72:  {family: sass.Volta, maxSharedBytes: 96 << 10, warpsPerSM: 64, generation: beforeHopper},
	86:  {family: sass.Ampere, maxSharedBytes: 100 << 10, warpsPerSM: 48, generation: beforeHopper},
	87:  {family: sass.Ampere, maxSharedBytes: 164 << 10, warpsPerSM: 48, generation: beforeHopper},
	89:  {family: sass.Ada, maxSharedBytes: 100 << 10, warpsPerSM: 48, generation: beforeHopper},
	90:  {family: sass.Hopper, maxSharedBytes: 228 << 10, warpsPerSM: 64, generation: hopper},
	110: {family: sass.Blackwell, maxSharedBytes: 228 << 10, warpsPerSM: 48, generation: blackwell},
}

// Versions returns, in order, the SM versions that run.
func Versions() []int { return slices.Sorted(maps.Keys(architectures)) }

// FamilyOf returns the encoding of an SM version that runs, or nil.
func FamilyOf(version int) *sass.Family {
	if arch := architectures[version]; arch != nil {
		return arch.family
	}
	return nil
}

func architectureOf(version int) (*architecture, error) {
	if arch := architectures[version]; arch != nil {
		return arch, nil
	}
	var names []string
	for _, known := range Versions() {
		names = append(names, fmt.Sprint("sm_", known))
	}
	return nil, gap.Errorf("the simulator runs %s, not sm_%d", strings.Join(names, ", "), version)
}

// IsCooperative reports whether the driver has given a launch a barrier for its whole grid.
func IsCooperative(launch *sm.Launch) bool {
	arch := architectures[launch.Version]
	return arch != nil && constantAt(launch.Banks[0], arch.workspaceAt) != 0
}

// Lack is an instruction that the simulator cannot run.
type Lack struct {
	Offset      uint64
	Instruction string // the mnemonic, or the opcode's number if it has none
	Detail      string
}

// Unsupported lists the instructions of code, a text section for this SM version, that the simulator cannot run. It fails
// if the simulator does not have the version at all.
func Unsupported(code []byte, version int) ([]Lack, error) {
	arch, err := architectureOf(version)
	if err != nil {
		return nil, err
	}
	var lacks []Lack
	l := newLowerer(arch)
	for at := 0; at+sass.Size <= len(code); at += sass.Size {
		if err := l.lower(code[at:], uint64(at)); err != nil {
			lacks = append(lacks, Lack{uint64(at), string(l.current.mnemonic), err.Error()})
		}
	}
	return lacks, nil
}
