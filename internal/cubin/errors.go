package cubin

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nvrm-go/nvrm/internal/errs"
)

// maxListed keeps a message readable when a module has thousands of names.
const maxListed = 64

func unsupported(format string, args ...any) error {
	return errs.New(errs.NotSupported, format, args...)
}

// HowToBuild says how to make a cubin for a device. It cures most refusals, since
// a plain cubin needs neither a decompressor nor a compiler at run time.
func HowToBuild(sm int) string {
	toolkit := ""
	switch {
	case sm < 75:
		toolkit = " (of CUDA 12, since 13 has dropped it)"
	case sm == 110:
		toolkit = " (of CUDA 13)"
	}
	return fmt.Sprintf("build a cubin with nvcc -arch=sm_%d -cubin%s, or from PTX with ptxas -arch=sm_%[1]d", sm, toolkit)
}

func wrongArchitecture(found []Entry, sm int) error {
	cure := HowToBuild(sm)
	if slices.ContainsFunc(found, func(e Entry) bool { return e.Kind == KindPTX }) {
		// This PTX is for a later chip, so ptxas refuses it as it is.
		cure += fmt.Sprintf(" once its .target says sm_%d and its .version is no newer than that ptxas, "+
			"which works unless it uses newer instructions", sm)
	}
	holds := listed(len(found), func(i int) string { return found[i].name() })
	return unsupported("the image holds %s, and the device needs sm_%d: %s", holds, sm, cure)
}

// noZstandard gives a cure that ends with a cubin, because the safety build cannot use PTX either.
func (e Entry) noZstandard(sm int) error {
	extract := "cuobjdump -xelf all takes its cubin out"
	if e.Kind == KindPTX {
		extract = "cuobjdump -xptx all takes its PTX out"
	}
	return unsupported("the fatbin's %s is compressed with Zstandard, which the safety build cannot read: %s; "+
		"nvcc may have -fatbin --no-compress in place of -cubin; if you have only this fatbin, %s",
		e.name(), HowToBuild(sm), extract)
}

// missingSymbol refuses code that needs something which only NVIDIA's driver supplies, or nobody.
func missingSymbol(user, symbol string) error {
	cure := "define it and link with nvcc -dlink -cubin, or remove its use"
	if strings.HasPrefix(symbol, "__cuda_syscall_tex_grad") {
		cure = "from sm_90 on, tex3DGrad and texCubemapGrad are routines of NVIDIA's driver, so compute the level and use tex3DLod or texCubemapLod"
	} else if strings.Contains(symbol, "cuda") || strings.HasPrefix(symbol, "cnp") {
		cure = "kernels cannot call the CUDA runtime here, so launch from the CPU, or use a graph"
	}
	return unsupported("%s needs %.200q, which this driver lacks: %s", user, symbol, cure)
}

// unknownRelocation refuses code that the loader cannot patch.
func unknownRelocation(section string, kind uint32, symbol string) error {
	// These are the sizes of entries in a table that NVIDIA's driver keeps of textures, samplers and surfaces.
	if strings.HasPrefix(symbol, ".nv.") && strings.HasSuffix(symbol, "DescSize") {
		return unsupported("section %.200q has a txq or suq that reads a table of NVIDIA's driver (%.200q): pass the value "+
			"as a parameter, or ask only for the width, the height or a texture's depth", section, symbol)
	}
	return unsupported("section %.200q has a relocation of type %#x for %.200q, which the loader lacks: "+
		"build without nvcc's -rdc=true and -G, or without ptxas's -c and -g", section, kind, symbol)
}

// shortName makes a symbol's name fit for a message: names can be many
// kilobytes long, and can hold any bytes at all.
func shortName(name string) string { return errs.Printable(fmt.Sprintf("%.200s", name)) }

// listed joins the names of the first maxListed of n items.
func listed(n int, name func(i int) string) string {
	if n == 0 {
		return "none"
	}
	var names []string
	for i := range min(n, maxListed) {
		names = append(names, name(i))
	}
	if n > maxListed {
		names = append(names, "and "+strconv.Itoa(n-maxListed)+" more")
	}
	return strings.Join(names, ", ")
}

// fixedLocalMemory refuses a kernel that keeps its local variables at the bottom of
// the local window. A launch backs only the top, where the stack is.
func fixedLocalMemory(s *section) error {
	return unsupported("kernel %s has %d bytes of local memory outside the stack, because ptxas turned the calling "+
		"convention off: give each .func in the PTX one result, such as a .param array that holds them all",
		shortName(strings.TrimPrefix(s.name, localPrefix)), s.size)
}
