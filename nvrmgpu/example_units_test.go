package nvrmgpu_test

import (
	"fmt"

	"github.com/nvrm-go/nvrm/nvrmgpu"
)

func ExamplePower() {
	voltage, current := 12*nvrmgpu.Volt, 1_250_000*nvrmgpu.Microampere
	power := nvrmgpu.Power(voltage.Volts() * current.Amperes() * float64(nvrmgpu.Watt))
	fmt.Println(voltage, "at", current, "is", power)
	// Output: 12 V at 1.25 A is 15 W
}
