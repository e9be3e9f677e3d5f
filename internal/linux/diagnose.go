package linux

import (
	"errors"
	"strconv"
	"strings"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

// maxGroupFileBytes is how much of /etc/group is searched for a name.
const maxGroupFileBytes = 64 << 10

// Check is the outcome of one of Diagnose's probes.
type Check struct {
	// Name is a node's path, "GPU", a module, or "ABI of " and a control node's path.
	Name string
	// Detail says what was found, if the probe passed.
	Detail string
	// Err says what is wrong and how to mend it. It is nil if the probe passed.
	Err error
}

// Diagnose probes every node that the drivers need, and each GPU's ABI. It goes
// on after a failure, leaving out only what depends on it. Like opening a
// device, it powers on a GPU that has never been on. It is no part of the safety
// subset.
func Diagnose(system sys.System, drivers ...Driver) []Check {
	gate := NewLoneGate(system)
	gate.groupName = gate.lookUpGroup

	// A driver that finds no GPU matters only if no other finds one.
	var present []Check
	for _, driver := range drivers {
		checks := driver.Diagnose(gate)
		if len(checks) != 1 || !errors.Is(checks[0].Err, errs.DeviceNotFound) {
			present = append(present, checks...)
		}
	}
	if len(present) > 0 {
		return present
	}
	switch unclaimed, err := findUnclaimed(gate, drivers); {
	case err != nil:
		return []Check{{Name: "GPU", Err: err}}
	case len(unclaimed) > 0:
		return []Check{{Name: "GPU", Err: unclaimed[0].(*unusableGPU).why}}
	}
	return []Check{{Name: "GPU", Err: notFound(drivers)}}
}

// CheckOpens opens a node that a GPU depends on, and describes it.
func (g *Gate) CheckOpens(path string, access sys.Access) Check {
	var f File
	return g.CheckNode(path, errs.First(g.OpenNode(&f, path, access), g.Close(&f)))
}

// CheckNode describes a node that opened with the result err.
func (g *Gate) CheckNode(path string, err error) Check {
	if err != nil {
		return Check{Name: path, Err: err}
	}
	check := Check{Name: path, Detail: "opens"}
	if info, exists, _ := g.Stat(path); exists { // A failure only shortens the wording.
		check.Detail += ", group " + g.groupName(info.Group)
	}
	return check
}

// lookUpGroup returns a group's name. It reads /etc/group through the gate, and
// not through package os/user, because the nodes may be a simulated board's.
func (g *Gate) lookUpGroup(id uint32) string {
	groups, err := g.readFile("/etc/group", maxGroupFileBytes)
	if err != nil {
		return usualGroupName(id)
	}
	number := strconv.FormatUint(uint64(id), 10)
	for line := range strings.Lines(groups) {
		if fields := strings.Split(line, ":"); len(fields) == 4 && fields[2] == number {
			return fields[0]
		}
	}
	return number
}
