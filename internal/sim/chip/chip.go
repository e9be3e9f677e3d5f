// Package chip is the simulator's table of GPUs. A chip is one row: its classes,
// its limits, and the layouts of its launch descriptor and of constant bank 0.
//
// The other parts of the simulator never ask which chip they are. They read a
// named feature or a limit from the row, so a new chip needs new code only where
// it behaves in a new way. A class says how commands are encoded and a chip says
// how much there is of everything; two chips can share a class and still differ
// in their limits. There is no default row: a chip that is not in the table is
// refused by name.
//
// The library has its own table in internal/hal. The two are written apart on
// purpose, so that one mistake cannot cancel itself out. Rows never change.
package chip

import (
	"fmt"
	"strings"
)

// WarpThreads is the number of threads in a warp, on every chip.
const WarpThreads = 32

// Chip describes one GPU design. How many of its GPCs are fitted, and how fast
// they run, belongs to the board.
type Chip struct {
	Name string // as the kernel driver reports it

	// The chip's identity, as the kernel driver reports it.
	Architecture, Implementation, Revision uint32
	SMVersion, SPAVersion                  uint32 // the major number in bits 15:8, the minor in 7:0

	// SM is the machine code that it executes, such as 87 for sm_87.
	SM int

	Host          HostClass
	Copy          CopyClass
	Compute       ComputeClass
	GraphicsClass uint32 // reported, but not simulated

	QMD   *QMDLayout
	Bank0 Bank0Layout

	MaxGPCs, TPCsPerGPC, SMsPerTPC int

	// The limits of one SM.
	WarpsPerSM, BlocksPerSM, RegistersPerSM int
	// CarveOutsKiB are the shares of an SM's L1 cache that can serve as shared memory.
	CarveOutsKiB []uint64
	// SharedUnit is the unit in which a block gets shared memory.
	SharedUnit uint64
	// BankAlignment is the alignment of a constant bank's address.
	BankAlignment uint64

	// BigPageSizes has a bit for each page size above 4 KiB that the driver offers.
	BigPageSizes uint32
	// L2Ways is how many ways of an L2 set can be kept for evict-last lines, if the chip has those.
	L2Ways uint32
	// BlockLinearKind is the page kind of uncompressed block-linear memory.
	BlockLinearKind int16
	// Syncpoints is how many the chip's host1x has, and SyncpointStride is the
	// distance from one to the next where the GPU sees them as memory.
	Syncpoints      int
	SyncpointStride uint64
	// TokenHasRunlist says that a doorbell token has the runlist's id above the channel's.
	TokenHasRunlist bool
}

// Bank0Layout says where compiled code looks for values that the driver puts in
// constant bank 0, in bytes. The hardware does not know this layout, so the
// simulator lists only what its checks read.
type Bank0Layout struct {
	DynamicSharedBytes int
}

var chips = []*Chip{
	{ // Orin
		Name: "ga10b", Architecture: 0x170, Implementation: 0xB, Revision: 0xA1,
		SMVersion: 0x807, SPAVersion: 0x806, SM: 87,
		Host: ampereHost, Copy: ampereCopy, Compute: ampereCompute, GraphicsClass: AMPERE_B,
		QMD: &qmdV03_00, Bank0: voltaBank0,
		MaxGPCs: 2, TPCsPerGPC: 4, SMsPerTPC: 2,
		WarpsPerSM: 48, BlocksPerSM: 16, RegistersPerSM: 64 << 10,
		CarveOutsKiB: []uint64{0, 8, 16, 32, 64, 100, 132, 164}, SharedUnit: 128, BankAlignment: 64,
		Syncpoints: 1024, SyncpointStride: 64 << 10, TokenHasRunlist: true, BlockLinearKind: 0x06, L2Ways: 16,
	},
	{ // Xavier
		Name: "gv11b", Architecture: 0x150, Implementation: 0xB, Revision: 0xA1,
		SMVersion: 0x702, SPAVersion: 0x702, SM: 72,
		Host: voltaHost, Copy: voltaCopy, Compute: voltaCompute, GraphicsClass: VOLTA_A,
		QMD: &qmdV02_02, Bank0: voltaBank0,
		MaxGPCs: 1, TPCsPerGPC: 4, SMsPerTPC: 2,
		WarpsPerSM: 64, BlocksPerSM: 32, RegistersPerSM: 64 << 10,
		CarveOutsKiB: []uint64{0, 8, 16, 32, 64, 96}, SharedUnit: 256, BankAlignment: 256,
		BigPageSizes: 64 << 10,
		Syncpoints:   704, SyncpointStride: 4 << 10, BlockLinearKind: 0xFE,
	},
	{ // RTX 3090
		Name: "ga102", Architecture: 0x170, Implementation: 2, Revision: 0xA1,
		SMVersion: 0x806, SPAVersion: 0x806, SM: 86,
		Host: discreteAmpereHost, Copy: ampereCopy, Compute: ampereCompute, GraphicsClass: AMPERE_B,
		QMD: &qmdV03_00, Bank0: voltaBank0,
		MaxGPCs: 7, TPCsPerGPC: 6, SMsPerTPC: 2,
		WarpsPerSM: 48, BlocksPerSM: 16, RegistersPerSM: 64 << 10,
		CarveOutsKiB: []uint64{0, 8, 16, 32, 64, 100}, SharedUnit: 128, BankAlignment: 64,
		BigPageSizes: 64 << 10, TokenHasRunlist: true, BlockLinearKind: 0x06,
	},
	{ // RTX 4090
		Name: "ad102", Architecture: 0x190, Implementation: 2, Revision: 0xA1,
		SMVersion: 0x809, SPAVersion: 0x809, SM: 89,
		Host: discreteAmpereHost, Copy: ampereCopy, Compute: adaCompute, GraphicsClass: ADA_A,
		QMD: &qmdV03_00, Bank0: voltaBank0,
		MaxGPCs: 12, TPCsPerGPC: 6, SMsPerTPC: 2,
		WarpsPerSM: 48, BlocksPerSM: 24, RegistersPerSM: 64 << 10,
		CarveOutsKiB: []uint64{0, 8, 16, 32, 64, 100}, SharedUnit: 128, BankAlignment: 64,
		BigPageSizes: 64 << 10, TokenHasRunlist: true, BlockLinearKind: 0x06,
	},
	{ // H100
		Name: "gh100", Architecture: 0x180, Implementation: 0, Revision: 0xA1,
		SMVersion: 0x900, SPAVersion: 0x900, SM: 90,
		Host: hopperHost, Copy: hopperCopy, Compute: hopperCompute, GraphicsClass: HOPPER_A,
		QMD: &qmdV04_00, Bank0: Bank0Layout{DynamicSharedBytes: 0x2C},
		MaxGPCs: 8, TPCsPerGPC: 9, SMsPerTPC: 2,
		WarpsPerSM: 64, BlocksPerSM: 32, RegistersPerSM: 64 << 10,
		CarveOutsKiB: []uint64{0, 8, 16, 32, 64, 100, 132, 164, 196, 228}, SharedUnit: 128, BankAlignment: 64,
		BigPageSizes: 64 << 10, TokenHasRunlist: true, BlockLinearKind: 0x06,
	},
	{ // Thor, which was first named sm_101
		Name: "gb10b", Architecture: 0x1A0, Implementation: 0xB, Revision: 0xA1,
		SMVersion: 0xA01, SPAVersion: 0xA01, SM: 110,
		Host: blackwellHost, Copy: blackwellCopy, Compute: blackwellCompute, GraphicsClass: BLACKWELL_A,
		QMD: &qmdV05_00, Bank0: Bank0Layout{DynamicSharedBytes: 0x2AC},
		MaxGPCs: 3, TPCsPerGPC: 4, SMsPerTPC: 2,
		WarpsPerSM: 48, BlocksPerSM: 24, RegistersPerSM: 64 << 10,
		CarveOutsKiB: []uint64{0, 8, 16, 32, 64, 100, 132, 164, 196, 228}, SharedUnit: 128, BankAlignment: 64,
		BigPageSizes: 64 << 10, TokenHasRunlist: true, BlockLinearKind: 0x06,
	},
}

// voltaBank0 holds from sm_70 to sm_89.
var voltaBank0 = Bank0Layout{DynamicSharedBytes: 0x2C}

// Named returns the chip with this name, such as "ga10b".
func Named(name string) (*Chip, error) {
	for _, c := range chips {
		if c.Name == name {
			return c, nil
		}
	}
	return nil, fmt.Errorf("the simulator has no chip %q; it has %s", name, known())
}

func known() string {
	var names []string
	for _, c := range chips {
		names = append(names, fmt.Sprintf("%s (sm_%d)", c.Name, c.SM))
	}
	return strings.Join(names, ", ")
}
