package wire

import "github.com/nvrm-go/nvrm/internal/backend"

// Version is the version of the commands. A client and a server must agree on it.
// Hello and the form of its failure never change, so that they can find out.
const Version = 2

// Command is a devctl command word: direction, size, class and number.
type Command uint32

// The direction bits. The one-way bits are the reverse of Linux's.
const (
	FromServer Command = 0x40000000 // __DIOF
	ToServer   Command = 0x80000000 // __DIOT
)

const (
	// ours starts each of our commands. Data flows both ways, since any reply
	// may carry an error, and the class is _DCMD_MISC.
	ours = FromServer | ToServer | 5<<8
	// word adds one word of arguments to a command's size field.
	word = wordBytes << 16
)

// The commands. The manual gives their arguments and results.
const (
	Hello       = ours | 1*word | 1
	SetState    = ours | 1*word | 2
	OpenSession = ours | 0*word | 3
	CloseObject = ours | 2*word | 4
	DropHandle  = ours | 1*word | 5

	ListDevices     = ours | 0*word | 10
	OpenDevice      = ours | 1*word | 11
	AvailableMemory = ours | 1*word | 12
	FlushL2         = ours | 1*word | 13

	CreateMemory = ours | 3*word | 20
	ImportMemory = ours | 4*word | 21
	ExportMemory = ours | 2*word | 22
	ViewMemory   = ours | 1*word | 23
	ReadOnlyID   = ours | 1*word | 24
	AccessMemory = ours | 2*word | 25
	RenewAccess  = ours | 1*word | 26
	WriteMemory  = ours | 4*word | 27

	CreateAddressSpace = ours | 1*word | 30
	Map                = ours | 5*word | 31

	CreateGroup   = ours | 3*word | 40
	Stop          = ours | 1*word | 41
	Restart       = ours | 1*word | 42
	CreateChannel = ours | 7*word | 43
	Ring          = ours | 2*word | 44

	ExportFence  = ours | 2*word | 45
	ImportFence  = ours | 5*word | 46
	CancelImport = ours | 2*word | 47
	CheckFences  = ours | 1*word | 48

	ClockDomains     = ours | 1*word | 50
	ClockPoints      = ours | 2*word | 51
	ReadClock        = ours | 3*word | 52
	RequestClocks    = ours | 2*word | 53 // and a list
	PollClockRequest = ours | 1*word | 54
	ListSensors      = ours | 2*word | 55
	ReadSensor       = ours | 3*word | 56 // and a text
	SetThermalLimit  = ours | 2*word | 57
	OpenEvents       = ours | 2*word | 58
	NextEvent        = ours | 1*word | 59
	ReadTime         = ours | 1*word | 60
)

// The longest lists that fit in a message.
const (
	MaxThresholds   = 127
	MaxClockTargets = 255
)

// TextWords returns a text as arguments: its length, then its bytes. A long
// text is cut.
func TextWords(text string) []uint64 {
	text = text[:min(len(text), maxText)]
	words := make([]uint64, 1+(len(text)+wordBytes-1)/wordBytes)
	words[0] = uint64(len(text))
	for i := range len(text) {
		words[1+i/wordBytes] |= uint64(text[i]) << (i % wordBytes * 8)
	}
	return words
}

// Size returns the command's size field: the bytes of its fixed arguments.
func (c Command) Size() int { return int(c >> 16 & 0x3FFF) }

// Wakeup appends how a channel wakes its sleepers.
func (w *Writer) Wakeup(wakeup backend.Wakeup) { w.Words(uint64(wakeup.Channel), wakeup.Address) }

// Wakeup takes what Writer.Wakeup appended.
func (r *Reader) Wakeup() backend.Wakeup {
	return backend.Wakeup{Channel: uint32(r.Word()), Address: r.Word()}
}

// DeviceInfo appends what a GPU says of itself.
func (w *Writer) DeviceInfo(i backend.DeviceInfo) {
	w.Text(i.Name)
	w.Text(i.Chip)
	w.Text(i.ABI)
	w.Words(Flag(i.Integrated), uint64(i.HostClass), uint64(i.CopyClass), uint64(i.ComputeClass),
		uint64(i.SMVersion), uint64(i.SMs), uint64(i.TPCs), uint64(i.SMsPerTPC), uint64(i.WarpsPerSM),
		uint64(i.L2Bytes), i.MaxHz, Flag(i.UserModeSubmit), uint64(i.VideoBytes), uint64(i.Traits))
}

// DeviceInfo takes what Writer.DeviceInfo appended.
func (r *Reader) DeviceInfo() backend.DeviceInfo {
	return backend.DeviceInfo{
		Name: r.Text(), Chip: r.Text(), ABI: r.Text(), Integrated: r.Bool(),
		HostClass: uint32(r.Word()), CopyClass: uint32(r.Word()), ComputeClass: uint32(r.Word()),
		SMVersion: r.Int(), SMs: r.Int(), TPCs: r.Int(), SMsPerTPC: r.Int(), WarpsPerSM: r.Int(),
		L2Bytes: r.Int(), MaxHz: r.Word(), UserModeSubmit: r.Bool(),
		VideoBytes: int64(r.Word()), Traits: backend.Traits(r.Word()),
	}
}
