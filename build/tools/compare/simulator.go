package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// firstRelease is the commit that the simulator is timed against.
const firstRelease = "b4fc69a"

func simulatorTargets() []target {
	op := func(name, count string) probe { return probe{"standard", name, count, "ns/op"} }
	var list []target
	add := func(name string, ours probe, against string, baseline probe, atMost float64) {
		list = append(list, target{name: name, against: against, ours: ours, baseline: baseline, atMost: atMost})
	}
	add("vecadd, a million elements", op("Vecadd/sim", "30x"), "Oclgrind", probe{"oclgrind", "vecadd", "", "ns/op"}, 1.0/200)
	jobs := []struct {
		name, benchmark, count, against string
		atMost, checkedAtMost           float64
	}{
		{"vecadd, a million elements", "Vecadd", "30x", "a Go loop", 12, 4},
		{"nv12_to_rgb, 1080p", "NV12", "5x", "a Go loop", 5, 4},
		{"matmul, 512 square", "Matmul", "3x", "a Go loop", 2, 4},
		{"Flat copy, 64 MiB", "FlatCopy", "10x", "copy()", 1.25, 6},
		{"Copy into an array, 64 MiB", "ArrayCopy", "10x", "copy()", 2.5, 4},
	}
	for _, j := range jobs {
		ours := op(j.benchmark+"/sim", j.count)
		add(j.name, ours, j.against, op(j.benchmark+"/go", j.count), j.atMost)
		if j.against == "a Go loop" {
			kernel, _, _ := strings.Cut(j.name, ",")
			add(j.name, ours, "PoCL", probe{"pocl-kernels", kernel, "", "ns/op"}, 10)
		}
	}
	for _, j := range jobs {
		add(j.name+", all checks on", op(j.benchmark+"/checked", j.count), "checks off", op(j.benchmark+"/sim", j.count), j.checkedAtMost)
	}
	for _, how := range [][2]string{{", counting instructions", " -count"}, {"", ""}} {
		for _, k := range [][2]string{
			{"CUB radix sort", "RadixSort"},
			{"CUB radix sort in blocks", "BlockRadixSort"},
			{"CUB scan", "Scan"},
			{"CUTLASS float GEMM", "PlainGEMM"},
			{"CUTLASS float GEMM with cp.async", "AmpereGEMM"},
			{"cuRAND MRG32k3a", "MRG32k3a"},
		} {
			add(k[0]+how[0]+", CPU time", probe{"libraries" + how[1], k[1], "4x", "cpu-ns/op"},
				firstRelease, probe{"released" + how[1], k[1], "4x", "cpu-ns/op"}, 0.5)
		}
	}
	return list
}

// buildReleased builds today's tests/bench/libraries against the first release, which it takes from git's history.
func (l *lab) buildReleased(root, out string) error {
	const benchmark = "tests/bench/libraries"
	tree, archive := l.path("release"), l.path("release.tar")
	if _, err := exec.LookPath("git"); err != nil || execute(root, "git", "archive", "-o", archive, firstRelease) != nil {
		return absent("no git history with commit " + firstRelease)
	}
	if err := os.CopyFS(filepath.Join(tree, benchmark), os.DirFS(filepath.Join(root, benchmark))); err != nil {
		return err
	}
	if err := execute(tree, "tar", "-xf", archive); err != nil {
		return err
	}
	return execute(tree, "go", "test", "-c", "-o", out, "./"+benchmark)
}
