package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nvrm-go/nvrm/internal/cli"
	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/cubin/zstandard"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/sim/sm/exec"
)

func inspectCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "inspect FILE",
		Short: "List a module's kernels, and say whether the simulator can run each",
		Long: "List the kernels, parameters, resources and variables of a cubin or fatbin, and\n" +
			"say whether the simulator can run each kernel. It needs no GPU.\n" +
			"The exit status is 1 if a kernel cannot run.",
		Args: cobra.ExactArgs(1),
	}
	asJSON := jsonFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		image, err := readImage(args[0])
		if err != nil {
			return err
		}
		r, err := inspect(image)
		if err != nil {
			return fmt.Errorf("%s: %s", args[0], cli.Describe(err))
		}
		return a.printVerdict(r, *asJSON, r.canRun())
	}
	return command
}

type inspectReport struct {
	Entries []inspectedEntry `json:"entries"`
}

type inspectedEntry struct {
	Kind        string              `json:"kind"`
	SMVersion   int                 `json:"sm_version"`
	Bytes       int                 `json:"bytes"`
	Compression string              `json:"compression"`
	Note        string              `json:"note"` // why no kernels are listed
	Kernels     []inspectedKernel   `json:"kernels"`
	Variables   []inspectedVariable `json:"variables"`
}

type inspectedKernel struct {
	Name            string               `json:"name"`
	Demangled       string               `json:"demangled"`
	Parameters      []inspectedParameter `json:"parameters"`
	Registers       int                  `json:"registers"`
	SharedBytes     int                  `json:"shared_bytes"`
	LocalBytes      int                  `json:"local_bytes"`
	LocalUnbounded  bool                 `json:"local_unbounded"`
	CodeBytes       int                  `json:"code_bytes"`
	MaxBlockThreads int                  `json:"max_block_threads"`
	Cooperative     bool                 `json:"cooperative"`
	Refusal         string               `json:"refusal"` // why the driver will not launch it
	SimulatorRuns   bool                 `json:"simulator_runs"`
	SimulatorLacks  []string             `json:"simulator_lacks"`
}

type inspectedParameter struct {
	Offset int `json:"offset"`
	Bytes  int `json:"bytes"`
}

type inspectedVariable struct {
	Name      string `json:"name"`
	Demangled string `json:"demangled"`
	Space     string `json:"space"`
	Bytes     int    `json:"bytes"`
}

// inspect fails only if no entry can be read, because a fatbin often has
// entries for other GPUs beside the one that matters.
func inspect(image []byte) (*inspectReport, error) {
	entries, err := cubin.Entries(image)
	if err != nil {
		return nil, err
	}
	r := &inspectReport{Entries: []inspectedEntry{}}
	var failures []error
	for _, e := range entries {
		out := inspectedEntry{
			Kind: strings.ToLower(e.Kind.String()), SMVersion: e.SM, Bytes: e.Size,
			Compression: strings.ToLower(string(e.Compression)),
			Kernels:     []inspectedKernel{}, Variables: []inspectedVariable{},
		}
		if err := out.read(e); err != nil {
			out.Note = cli.Describe(err)
			failures = append(failures, err)
		}
		r.Entries = append(r.Entries, out)
	}
	if len(failures) > 0 && len(failures) == len(entries) {
		return nil, failures[0]
	}
	return r, nil
}

// canRun reports whether the file has code for a simulated board, all of whose kernels run. Entries for other GPUs do
// not count against it. PTX is not compiled, and so is taken to run if it is old enough.
func (r *inspectReport) canRun() bool {
	simulated, usable := exec.Versions(), false
	for _, e := range r.Entries {
		switch {
		case e.Kind == strings.ToLower(cubin.KindPTX.String()):
			usable = usable || e.SMVersion <= slices.Max(simulated)
		case slices.Contains(simulated, e.SMVersion) && e.Kind == strings.ToLower(cubin.KindCubin.String()):
			if e.Note != "" || slices.ContainsFunc(e.Kernels, func(k inspectedKernel) bool { return !k.SimulatorRuns }) {
				return false
			}
			usable = true
		}
	}
	return usable
}

func (out *inspectedEntry) read(e cubin.Entry) error {
	code, err := e.Code(zstandard.Expand)
	switch {
	case err != nil:
		return err
	case e.Kind == cubin.KindPTX:
		out.Note = "PTX is compiled when it is loaded; to see its kernels, inspect the output of ptxas -arch=sm_87"
		return nil
	case e.Kind != cubin.KindCubin:
		return errors.New("neither machine code nor PTX")
	}
	module, err := cubin.Parse(code.Data, 0)
	if err != nil {
		return err
	}
	// Zeroed variables can make a module far larger than its file.
	if module.Size > 4*cubin.MaxImageBytes {
		return fmt.Errorf("the module takes %d bytes when loaded; inspect reads up to %d", module.Size, 4*cubin.MaxImageBytes)
	}
	loaded := make([]byte, module.Size)
	if err := module.Load(loaded, 1<<32); err != nil {
		return err
	}
	for _, f := range module.Functions {
		out.Kernels = append(out.Kernels, inspectKernel(&f, loaded[f.CodeOffset:][:f.CodeSize], module.SM))
	}
	for _, v := range module.Variables {
		space := "__device__"
		if v.Constant {
			space = "__constant__"
		}
		out.Variables = append(out.Variables, inspectedVariable{
			Name: v.Name, Demangled: v.Demangled, Space: space, Bytes: v.Size,
		})
	}
	return nil
}

func inspectKernel(f *cubin.Function, code []byte, version int) inspectedKernel {
	k := inspectedKernel{
		Name: f.Name, Demangled: f.Demangled, Parameters: []inspectedParameter{}, SimulatorLacks: []string{},
		Registers: f.Registers, SharedBytes: f.SharedBytes, LocalBytes: f.StackBytes, LocalUnbounded: f.StackUnbounded,
		CodeBytes: f.CodeSize, MaxBlockThreads: f.MaxBlockThreads, Cooperative: f.SynchronisesGrid,
	}
	if f.Refusal != nil {
		k.Refusal = cli.Describe(f.Refusal)
	}
	for _, p := range f.Params {
		k.Parameters = append(k.Parameters, inspectedParameter{Offset: p.Offset, Bytes: p.Size})
	}
	lacks, err := exec.Unsupported(code, version)
	if err != nil {
		k.SimulatorLacks = []string{fmt.Sprintf("sm_%d (build with -arch=sm_87)", version)}
		return k
	}
	var named []string
	for _, lack := range lacks {
		if !slices.Contains(named, lack.Instruction) {
			named = append(named, lack.Instruction)
			k.SimulatorLacks = append(k.SimulatorLacks, fmt.Sprintf("%s at %#x", lack.Instruction, lack.Offset))
		}
	}
	k.SimulatorRuns = named == nil && f.Refusal == nil
	return k
}

func (r inspectReport) WriteText(w io.Writer) {
	for i, e := range r.Entries {
		if i > 0 {
			cli.Printf(w, "\n")
		}
		cli.Printf(w, "%s for sm_%d, %s", e.Kind, e.SMVersion, cli.FormatBytes(int64(e.Bytes)))
		if e.Compression != "none" {
			cli.Printf(w, ", stored with %s", e.Compression)
		}
		cli.Printf(w, "\n")
		if e.Note != "" {
			cli.Row(w, "  "+errs.Printable(e.Note))
		}
		for _, k := range e.Kernels {
			k.WriteText(w)
		}
		for _, v := range e.Variables {
			cli.Row(w, fmt.Sprintf("  %s %s, %d bytes", v.Space, errs.Printable(v.Demangled), v.Bytes))
		}
	}
}

func (k *inspectedKernel) WriteText(w io.Writer) {
	cli.Row(w, "  kernel "+errs.Printable(k.Demangled))
	if k.Name != k.Demangled {
		cli.Row(w, "    symbol", k.Name)
	}
	var sizes []string
	for _, p := range k.Parameters {
		sizes = append(sizes, strconv.Itoa(p.Bytes))
	}
	cli.Row(w, "    parameter bytes", cmp.Or(strings.Join(sizes, ", "), "none"))
	local := strconv.Itoa(k.LocalBytes)
	if k.LocalUnbounded {
		local = "at least " + local
	}
	cli.Row(w, "    resources", fmt.Sprintf("%d registers, %d bytes shared, %s bytes local, %d bytes of code",
		k.Registers, k.SharedBytes, local, k.CodeBytes))
	cli.Row(w, "    largest block", fmt.Sprintf("%d threads", k.MaxBlockThreads))
	if k.Cooperative {
		cli.Row(w, "    launch", "must be cooperative, because it synchronises its grid")
	}
	if k.Refusal != "" {
		cli.Row(w, "    refused", k.Refusal)
	} else if k.SimulatorRuns {
		cli.Row(w, "    simulator", "can run it")
	} else {
		cli.Row(w, "    simulator", "lacks "+strings.Join(k.SimulatorLacks, ", "))
	}
}

// readImage reads a module's file, and just enough of an endless one for the loader to refuse it.
func readImage(path string) ([]byte, error) {
	f, err := openLimited(path, cubin.MaxImageBytes)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, cubin.MaxImageBytes+1))
}
