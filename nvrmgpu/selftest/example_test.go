package selftest_test

import (
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/selftest"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// The simulated GPU passes at start-up, and then one of its SMs goes bad.
func Example() {
	board, err := sim.New(nil)
	check(err)
	defer func() { check(board.Close()) }()
	gpu, err := compute.Open(board.Backend(), nil)
	check(err)
	defer func() { check(gpu.CloseAll()) }()

	test, err := selftest.Create(gpu, nil)
	check(err)
	fmt.Println(test.Run(time.Now().Add(10 * time.Second)))

	board.Inject(sim.Fault{Kind: sim.StuckBit, Unit: sim.TensorUnit, SM: 11, Bit: 4})
	err = test.Run(time.Now().Add(10 * time.Second))
	if failure, ok := errors.AsType[*selftest.Failure](err); ok {
		fmt.Printf("unit: %v, SM: %d\n", failure.Unit, failure.SM)
	}
	fmt.Println(err)
	// Output:
	// <nil>
	// unit: tensor unit, SM: 11
	// nvrmgpu: Test.Run: hardware error: the tensor unit of SM 11 gave a wrong answer
}

// The unit says which part to blame. The copy engine belongs to no SM.
func ExampleFailure() {
	board, err := sim.New(nil)
	check(err)
	defer func() { check(board.Close()) }()
	gpu, err := compute.Open(board.Backend(), nil)
	check(err)
	defer func() { check(gpu.CloseAll()) }()
	test, err := selftest.Create(gpu, &selftest.Attr{Seed: 1})
	check(err)
	board.Inject(sim.Fault{Kind: sim.StuckBit, Unit: sim.CopyEngine, Bit: 4})

	if failure, ok := errors.AsType[*selftest.Failure](test.Run(time.Now().Add(10 * time.Second))); ok {
		fmt.Println(failure.Unit, failure.SM == selftest.NoSM)
	}
	// Output: copy engine true
}
