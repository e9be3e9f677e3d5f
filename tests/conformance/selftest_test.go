package conformance_test

import (
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu/selftest"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

func TestTheSelfTestPassesBeforeAndAfterAReset(t *testing.T) {
	t.Attr("verifies", "SR-68")
	gpu := open(t)
	test := must(selftest.Create(gpu, nil))
	check(t, test.Run(time.Now().Add(target.Patience)))
	check(t, gpu.Reset())
	check(t, test.Run(time.Now().Add(target.Patience)))
}
