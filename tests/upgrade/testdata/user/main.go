// Command user runs saxpy from the file that it is given, on a simulated board, and says
// when it has to compile. It builds with every release.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

type loudCompiler struct{ compute.Compiler }

func (c loudCompiler) Compile(ctx context.Context, source []byte, smVersion int, options []string) ([]byte, error) {
	fmt.Println("compiling")
	return c.Compiler.Compile(ctx, source, smVersion, options)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	board := must(sim.New(nil))
	gpu := must(compute.Open(board.Backend(), nil))
	module := must(gpu.OpenModule(must(os.ReadFile(os.Args[1])), &compute.ModuleAttr{Compiler: loudCompiler{compute.Ptxas("", 0)}}))
	stream, x, y := must(gpu.CreateStream(nil)), must(gpu.CreateBuffer(12, nil)), must(gpu.CreateBuffer(12, nil))
	copy(must(compute.View[float32](x)), []float32{1, 2, 3})

	launch := &compute.Launch{Function: must(module.Function("saxpy")), Grid: compute.Dim{X: 1}, Block: compute.Dim{X: 32}}
	check(stream.Launch(launch, compute.Value(int32(3)), compute.Value(float32(10)), compute.Ptr(x, 0), compute.Ptr(y, 0)))
	check(stream.Synchronize(context.Background()))
	fmt.Println(must(compute.View[float32](y)))
	check(errors.Join(gpu.CloseAll(), board.Close()))
}
