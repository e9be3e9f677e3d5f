package random

import (
	"regexp"
	"strings"
)

var (
	functionStart = regexp.MustCompile(`\.entry (\w+)\(|\.func\b`)
	register      = regexp.MustCompile(`%[a-z]+\d+`)
	arithmetic    = regexp.MustCompile(`^\s*(?:add|mad\.lo)\.s32\s+(%r\d+), (.*);`)
)

// miscompiled finds the kernels whose PTX adds to a register that it only computes later in the same
// basic block, and returns that register for each. CUDA 13.0 does that to an address in shared memory
// in about one kernel of 300. Such code has no right result, so it says nothing about the simulator.
func miscompiled(ptx string) map[string]string {
	found := map[string]string{}
	var kernel string
	// mentioned has the registers that the function has named so far, and early
	// those whose first mention is as an operand of arithmetic in this block.
	mentioned, early := map[string]bool{}, map[string]bool{}
	for line := range strings.Lines(ptx) {
		if start := functionStart.FindStringSubmatch(line); start != nil {
			kernel = start[1]
			clear(mentioned)
			clear(early)
		} else if strings.HasPrefix(line, "$L") {
			clear(early)
		} else if parts := arithmetic.FindStringSubmatch(line); parts != nil {
			if kernel != "" && early[parts[1]] {
				found[kernel] = parts[1]
			}
			for _, operand := range register.FindAllString(parts[2], -1) {
				early[operand] = early[operand] || !mentioned[operand] && operand != parts[1]
			}
		}
		for _, name := range register.FindAllString(line, -1) {
			mentioned[name] = true
		}
	}
	return found
}
