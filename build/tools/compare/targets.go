package main

import "strings"

// probe is one run of one program, and the figure to take from it.
type probe struct {
	program string
	// arg is a Go benchmark's name, or the OpenCL host's mode.
	arg string
	// count is a Go benchmark's -benchtime.
	count string
	// metric is the unit that follows the figure, or one of the three below.
	metric string
}

// What is measured of any program from outside.
const (
	wallTime   = "wall-ns"
	peakMemory = "peak-B"
	// addedSize is the size of the program less that of a bare one.
	addedSize = "added-B"
)

// noVerdict is the bound of a row that depends mostly on the machine, and of its control.
const noVerdict = 0

// target is a ratio with its bound. A zero baseline stands for one unit.
type target struct {
	name, against  string
	ours, baseline probe
	unit           float64
	atMost         float64
	// counted, unless it is zero, is the benchmark whose instructions are given beside our time.
	counted probe
}

func targets() []target {
	call := func(name, count string) probe { return probe{"standard", name, count, "ns/call"} }
	cgo := probe{"cgo", "CgoCall", "3000000x", "ns/op"}
	const cgoCall = "an empty cgo call"

	var list []target
	add := func(name string, ours probe, against string, baseline probe, atMost float64) {
		list = append(list, target{name: name, against: against, ours: ours, baseline: baseline, atMost: atMost})
	}
	driver := []struct {
		name     string
		ours     probe
		cgoCalls float64
	}{
		{"Enqueue a copy", call("EnqueueCopy", "100x"), 2},
		{"Enqueue a launch", call("EnqueueLaunch", "60x"), 5},
		{"Enqueue a launch through a binding", call("EnqueueBoundLaunch", "60x"), 5},
		{"Launch a graph of 1 node", call("LaunchGraph/1", "100x"), 3},
		{"Launch a graph of 1,000 nodes", call("LaunchGraph/1000", "7x"), 3},
		{"Launch a graph of 1 node with four arguments", call("LaunchGraphWith/1", "30x"), 5},
		{"Launch a graph of 100 nodes with four arguments", call("LaunchGraphWith/100", "7x"), 5},
	}
	addCounted := func(name string, ours probe, against string, baseline probe, atMost float64) {
		add(name, ours, against, baseline, atMost)
		// Valgrind would take minutes to simulate the long graphs.
		if !strings.Contains(name, "nodes") {
			list[len(list)-1].counted = ours
		}
	}
	for _, d := range driver {
		addCounted(d.name, d.ours, cgoCall, cgo, d.cgoCalls)
	}
	add("Enqueue a launch", driver[1].ours, "PoCL", probe{"pocl", "enqueue", "", "ns/call"}, 0.1)
	for _, d := range driver {
		safety := d.ours
		safety.program = "safety"
		addCounted(d.name+", safety build", safety, "standard", d.ours, 1.4)
	}
	add("A copy, from two goroutines on two streams", call("Streams/2", "40x"), "from one", call("Streams/1", "40x"), noVerdict)
	add("The control for two goroutines: loops that share nothing", call("SeparateLoops/2", "40x"), "one", call("SeparateLoops/1", "40x"), noVerdict)
	for _, c := range [][2]string{
		{"copy", "Enqueue a copy"}, {"launch", "Enqueue a launch"}, {"buffer", "Create and close a buffer"},
	} {
		add(c[1]+", with 100,000 live objects", call("LiveObjects/"+c[0]+"/100000", "60x"),
			"with 10,000", call("LiveObjects/"+c[0]+"/10000", "60x"), 1.3)
	}
	add("A resource-manager call", probe{"resmgr", "Call", "40x", "ns/call"},
		"a bare echo", probe{"resmgr", "Call", "40x", "ns/echo"}, 1.5)
	list = append(list, target{
		name: "Size added by the safety build, stripped", against: "1.5 MiB",
		ours: probe{program: "linked", metric: addedSize}, unit: 1536 << 10, atMost: 1,
	})

	trip := func(metric string) probe { return probe{"standard", "RoundTrip", "20000x", metric} }
	poclTrip := func(metric string) probe { return probe{"pocl", "roundtrip", "", metric} }
	add("Launch one warp and wait, median", trip("p50-ns"), "PoCL", poclTrip("p50-ns"), 0.25)
	add("Launch one warp and wait, 99.9th percentile", trip("p99.9-ns"), "PoCL", poclTrip("p99.9-ns"), noVerdict)
	add("Launch one warp and wait, 99.9th percentile", trip("p99.9-ns"),
		"the control, a busy loop", probe{"standard", "BusyLoop", "20000x", "p99.9-ns"}, noVerdict)
	add("Process start to first result", probe{program: "first", metric: wallTime},
		"PoCL", probe{"pocl", "first", "", wallTime}, 1.0/3)
	add("Peak memory of that process", probe{program: "first", metric: peakMemory},
		"PoCL", probe{"pocl", "first", "", peakMemory}, 1.0/3)
	list = append(list, simulatorTargets()...)
	return append(list, target{
		name: "Idle board", against: "one core",
		ours: probe{"standard", "Idle", "1x", "%core"}, unit: 100, atMost: 0.005,
	})
}
