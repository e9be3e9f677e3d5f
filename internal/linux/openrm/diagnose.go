package openrm

import (
	"strings"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

// versionFile exists while the module is loaded.
const versionFile = "/proc/driver/nvidia/version"

func (d *driver) Diagnose(gate *linux.Gate) []linux.Check {
	gpus, err := d.Find(gate)
	if err == nil && len(gpus) == 0 {
		err = d.NotFound()
	}
	if err != nil {
		return []linux.Check{{Name: "GPU", Err: err}}
	}
	var checks []linux.Check
	// A container may hide the file, and the nodes show that the module is there.
	if text, err := gate.ReadText(versionFile); err == nil {
		line, _, _ := strings.Cut(strings.TrimPrefix(text, "NVRM version: "), "\n")
		checks = append(checks, linux.Check{Name: "module nvidia", Detail: strings.Join(strings.Fields(line), " ")})
	}
	checks = append(checks, gate.CheckOpens(controlNode, sys.ReadWrite))
	if checks[len(checks)-1].Err != nil {
		return checks
	}
	var control linux.File
	branch, version, err := openControl(gate, &control)
	abiCheck := linux.Check{Name: "ABI of " + controlNode, Err: errs.First(err, gate.Close(&control))}
	if abiCheck.Err != nil {
		return append(checks, abiCheck)
	}
	abiCheck.Detail = "OpenRM " + version + ", of branch " + branch.Name
	checks = append(checks, abiCheck)
	for _, gpu := range gpus {
		if c, usable := gpu.(*card); usable {
			checks = append(checks, gate.CheckOpens(c.node, sys.ReadWrite))
		} else {
			_, why := gpu.Open(backend.Caller{}, gate)
			checks = append(checks, linux.Check{Name: "GPU", Err: why})
		}
	}
	return checks
}
