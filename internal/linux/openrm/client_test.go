package openrm

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
)

func TestTheSearchForAFreeHandleEnds(t *testing.T) {
	attempts := 0
	h, err := new(client).withHandle(func(handle) error {
		attempts++
		return abi.NV_ERR_INSERT_DUPLICATE_NAME
	})
	if h != 0 || err != abi.NV_ERR_INSERT_DUPLICATE_NAME || attempts != maxHandleAttempts {
		t.Errorf("got handle %#x and %v after %d attempts", h, err, attempts)
	}
}
