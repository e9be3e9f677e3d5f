package chip

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/internal/testutil/reference"
)

type tableField struct {
	Bits   [2]uint16
	Stride uint16
}

// newNames turns the names of versions 4 and 5 into those of version 3.
var newNames = strings.NewReplacer("GRID_", "CTA_RASTER_", "REGISTER_COUNT", "REGISTER_COUNT_V", "MINOR_", "",
	"RELEASE_SEMAPHORE", "RELEASE", "0_ADDR", "0_ADDRESS", "1_ADDR", "1_ADDRESS", "2_ADDR", "2_ADDRESS")

// byOldNames lists a version's fields under the names of version 3, with the shifts that their own names give.
func byOldNames(version string, table map[string]tableField) map[string]Field {
	fields := map[string]Field{}
	for name, inTable := range table {
		f := bits(inTable.Bits[0], inTable.Bits[1]).every(inTable.Stride)
		if parts := regexp.MustCompile(`(.*)_SHIFTED(\d)`).FindStringSubmatch(name); parts != nil {
			shift, _ := strconv.Atoi(parts[2])
			name, f = parts[1], f.shifted(uint16(shift))
		} else if regexp.MustCompile(`_POINTER$|LOWER_SHIFTED$|PREFETCH_SIZE$`).MatchString(name) {
			f = f.shifted(8)
		}
		if version >= "V04" {
			name = newNames.Replace(name)
		}
		fields[name] = f
		// An array of releases or dependents was a row of numbered fields.
		for _, prefix := range []string{"RELEASE", "DEPENDENT_QMD"} {
			for i := 0; i < 3 && f.Stride != 0 && strings.HasPrefix(name, prefix+"_"); i++ {
				fields[strings.Replace(name, prefix, fmt.Sprint(prefix, i), 1)] = f.At(i).every(0)
			}
		}
	}
	return fields
}

// inHeader returns the first of some alternatives that a version has. Each is
// the name of a field, or "FIRST-LAST" for a run of them.
func inHeader(fields map[string]Field, names string) Field {
	for name := range strings.FieldsSeq(names) {
		firstName, lastName, isRun := strings.Cut(name, "-")
		if !isRun {
			lastName = firstName
		}
		if f, ok := fields[firstName]; ok {
			f.Width = fields[lastName].Low + fields[lastName].Width - f.Low
			return f
		}
	}
	return Field{}
}

func TestRowsMatchTheClassHeaders(t *testing.T) {
	var tables struct {
		Chips map[string]struct {
			SM                       int
			Host, Copy, Compute, QMD string
			CarveOutsKiB             []uint64
		}
		QMD map[string]struct {
			Bytes  int
			Fields map[string]tableField
		}
	}
	if err := errors.Join(json.Unmarshal(reference.Classes, &tables), json.Unmarshal(reference.NewerClasses, &tables)); err != nil {
		t.Fatal(err)
	}
	for _, c := range chips {
		row, l := tables.Chips[c.Name], c.QMD
		got := fmt.Sprintf("%d %X %X %X %s", c.SM, c.Host.ID, c.Copy.ID, c.Compute.ID, l.Name)
		if row.CarveOutsKiB != nil && !slices.Equal(c.CarveOutsKiB, row.CarveOutsKiB) {
			t.Errorf("%s has the carve-outs %v", c.Name, c.CarveOutsKiB)
		}
		if got != fmt.Sprintf("%d %s %s %s %s", row.SM, row.Host, row.Copy, row.Compute, row.QMD) || l.Bytes != tables.QMD[row.QMD].Bytes || l.Bytes > MaxQMDBytes {
			t.Errorf("%s is %s with a QMD of %d bytes, want %v", c.Name, got, l.Bytes, row)
		}
		fields := map[string]Field{
			"QMD_VERSION-QMD_MAJOR_VERSION":               l.Version,
			"PROGRAM_ADDRESS_LOWER-PROGRAM_ADDRESS_UPPER": l.Program,

			"CTA_RASTER_WIDTH": l.Grid[0], "CTA_RASTER_HEIGHT": l.Grid[1], "CTA_RASTER_DEPTH": l.Grid[2],
			"CTA_THREAD_DIMENSION0": l.Block[0], "CTA_THREAD_DIMENSION1": l.Block[1], "CTA_THREAD_DIMENSION2": l.Block[2],
			"REGISTER_COUNT_V": l.Registers, "BARRIER_COUNT": l.Barriers, "SHARED_MEMORY_SIZE": l.SharedBytes,
			"MIN_SM_CONFIG_SHARED_MEM_SIZE": l.MinCarveOut, "MAX_SM_CONFIG_SHARED_MEM_SIZE": l.MaxCarveOut,
			"TARGET_SM_CONFIG_SHARED_MEM_SIZE": l.TargetCarveOut, "SAMPLER_INDEX": l.SamplerFromHeader,
			"SHADER_LOCAL_MEMORY_LOW_SIZE": l.LocalLowBytes, "SHADER_LOCAL_MEMORY_HIGH_SIZE": l.LocalHighBytes,
			"CONSTANT_BUFFER_VALID": l.BankValid, "CONSTANT_BUFFER_SIZE": l.BankBytes,
			"PROGRAM_PREFETCH_ADDR_LOWER_SHIFTED": l.PrefetchLower, "PROGRAM_PREFETCH_ADDR_UPPER_SHIFTED": l.PrefetchUpper,
			"PROGRAM_PREFETCH_SIZE":      l.PrefetchBytes,
			"CONSTANT_BUFFER_INVALIDATE": l.BankInvalidate,

			"CONSTANT_BUFFER_ADDR_LOWER-CONSTANT_BUFFER_ADDR_UPPER":            l.BankAddress,
			"INVALIDATE_TEXTURE_HEADER_CACHE-INVALIDATE_SHADER_CONSTANT_CACHE": l.Invalidations,
			"DEPENDENT_QMD0_ENABLE DEPENDENT_QMD_SCHEDULE_ENABLE":              l.DependentEnable,
			"DEPENDENT_QMD0_ACTION DEPENDENT_QMD_TYPE":                         l.DependentAction,
			"DEPENDENT_QMD0_POINTER DEPENDENT_QMD_POINTER":                     l.Dependent,
		}
		for i, r := range l.Releases {
			for name, f := range map[string]Field{
				"RELEASE#_ENABLE SEMAPHORE_RELEASE_ENABLE#":     r.Enable,
				"RELEASE#_ADDRESS_LOWER-RELEASE#_ADDRESS_UPPER": r.Address,
				"RELEASE#_PAYLOAD_LOWER RELEASE#_PAYLOAD":       r.PayloadLower,

				"RELEASE#_PAYLOAD_UPPER": r.PayloadUpper, "RELEASE#_PAYLOAD64B": r.Payload64B,
				"RELEASE#_STRUCTURE_SIZE": r.StructureSize, "RELEASE#_REDUCTION_ENABLE": r.ReductionEnable,
				"RELEASE#_REDUCTION_OP": r.ReductionOp, "RELEASE#_REDUCTION_FORMAT": r.ReductionFormat,
			} {
				fields[strings.ReplaceAll(name, "#", fmt.Sprint(i))] = f
			}
		}
		for i, r := range l.Required {
			fields[[...]string{"IS_QUEUE QMD_TYPE", "DEPENDENT_QMD1_ENABLE"}[i]] = r.Field
		}
		table := byOldNames(row.QMD, tables.QMD[row.QMD].Fields)
		for name, f := range fields {
			if want := inHeader(table, name); f != want || f.Low%8+f.Width > 64 {
				t.Errorf("%s: %s is %+v, want %+v", l.Name, name, f, want)
			}
		}
	}
}

// The fields are those of version 5, which has the most words and shifts.
func TestShiftedFieldsAndArrays(t *testing.T) {
	var q QMD
	copy(q[1024/8:], []byte{0x21, 0x43, 0x65, 0x87, 0xFF, 0xFF, 0xFF})
	q[(1856+4*7)/8], q[MaxQMDBytes-1] = 0x10, 0x80
	for _, c := range []struct {
		field Field
		want  uint64
	}{
		{bits(1076, 1024).shifted(4), 0x1FF_FFF8_7654_3210},
		{bit(1856).every(4).At(7), 1},
		{bit(1856).every(4).At(6), 0},
		{bit(8*MaxQMDBytes - 1), 1},
		{Field{Low: 1024}, 0},
	} {
		if got := q.Get(c.field); got != c.want {
			t.Errorf("%+v reads %#x, want %#x", c.field, got, c.want)
		}
	}
}

func TestAnUnknownChipIsRefusedByName(t *testing.T) {
	if c, err := Named("ga100"); c != nil || !strings.Contains(fmt.Sprint(err), `"ga100"; it has ga10b (sm_87)`) {
		t.Errorf("got %v, %v", c, err)
	}
}
