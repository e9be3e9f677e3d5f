package main

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

func TestRunInjectsFaults(t *testing.T) {
	program := buildForRun(t, "./testdata/run/saxpy", "go", "build", "-tags=")
	for fault, want := range map[string]string{
		"MMUFault":               "injected MMU fault",
		"illegalinstruction":     "injected illegal instruction",
		"Watchdog,delay=1ms":     "injected watchdog timeout",
		"GPULost":                "the GPU was lost",
		"AccessDenied":           "permission denied",
		"OutOfMemory,persistent": "cannot allocate memory",
		"SystemCall,call=NVMAP_IOC_GET_FD,errno=EXDEV": "cross-device",
	} {
		if o := tool(t, "run", "--inject", fault, program); !strings.Contains(o.stderr, want) || strings.Contains(o.stdout, "2997") {
			t.Errorf("%s gave %q and %q, want %q", fault, o.stdout, o.stderr, want)
		}
	}
	o := tool(t, "run", "--inject", "Delay,delay=1ms", "--inject", "Hang,after=99", program).want(0, "last is 2997", `"Hang,after=99" never fired`)
	if strings.Contains(o.stderr, "Delay") {
		t.Errorf("the delay did not fire: %s", o.stderr)
	}
	// The last element is the work of thread 39 of block 3.
	tool(t, "run", "--inject", "StuckBit,unit=float,sm=3,lane=39,bit=31,stuckat=1", program).want(0, "last is -2997")
}

func TestRunRefusesWrongFaults(t *testing.T) {
	for fault, want := range map[string]string{
		"Melt":                   "Hang, MMUFault",
		"Hang,after=x":           "whole number",
		"Hang,after=-1":          "at least 0",
		"Delay,delay=5":          "such as 20ms",
		"Hang,delay=5s":          "does not use it",
		"SystemCall,errno=":      "such as EIO",
		"SystemCall,call=fork":   `"fork"`,
		"Hang,kernel=saxpy":      "after=N",
		"StuckBit":               "needs unit=integer, float",
		"StuckBit,unit=alu":      "integer, float",
		"DeadSM,sm=16":           "from 0 to 15",
		"BadPage,address=top":    "GPU address",
		"Hang,persistent=no":     "is none of",
		strings.Repeat("x", 201): "the limit is 200",
	} {
		tool(t, "run", "--inject", fault, "true").want(2, "--inject", want)
	}
}

func TestParseFault(t *testing.T) {
	want := sim.Fault{Kind: sim.SystemCall, After: 3, Delay: time.Second, Call: "mmap", Errno: syscall.EMFILE, Persistent: true}
	if got, err := parseFault("SystemCall,after=3,delay=1s,call=mmap,errno=emfile,persistent"); got != want || err != nil {
		t.Errorf("got %+v and %v", got, err)
	}
	want = sim.Fault{Kind: sim.StuckBit, Unit: sim.FloatUnit, SM: 1, Lane: 2, Offset: 4, Address: 0x5000, Bit: 6, StuckAt: 1}
	if got, err := parseFault("stuckbit,unit=Float,SM=1,lane=2,offset=4,address=0x5000,bit=6,StuckAt=1"); got != want || err != nil {
		t.Errorf("got %+v and %v", got, err)
	}
}

func FuzzParseFault(f *testing.F) {
	f.Add("SystemCall,after=3,delay=1s,call=mmap,errno=EMFILE,persistent")
	f.Add("StuckBit,unit=shared,sm=3,offset=64,bit=7,stuckat=1")
	f.Fuzz(func(t *testing.T, text string) {
		fault, err := parseFault(text)
		if kind, _, _ := strings.Cut(text, ","); err == nil && !strings.EqualFold(kind, fault.Kind.String()) {
			t.Errorf("%q gave a fault of kind %v", text, fault.Kind)
		}
	})
}
