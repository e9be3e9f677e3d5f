package nvgpu

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/backend"
)

func TestNoTwoCallersShareTheArgumentsOfAnIoctl(t *testing.T) {
	var pool scratchPool
	var caller backend.Caller
	first, second := pool.get(caller), pool.get(caller)
	if first == nil || second == nil || first == second {
		t.Fatalf("an empty pool gave %p and %p", first, second)
	}
	pool.put(caller, first)
	if again, third := pool.get(caller), pool.get(caller); again != first || third == first || third == second {
		t.Errorf("after %p came back, the pool gave %p and %p, while %p was in use", first, again, third, second)
	}
}
