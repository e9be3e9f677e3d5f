package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// The golden bytes are written field by field from QNX's structs.
const (
	goldenConnect = "0001 0200 00000000 0000 0000 00000000 00000000" + // type, subtype, file_type, reply_max, entry_max, key, handle
		"03000000 00000000 0000 0300 0000 0100 00 00 0000 00" // ioflag, mode, sflag, access, zero, path_len, eflag, extra_type, extra_len, path
	goldenClose = "1601 0400"
	goldenRing  = "0601 1000 2c0510c0 10000000 00000000" + // type, combine_len, dcmd, nbytes, zero
		"0700000000000000 0201000000000000"
	goldenNotify = "0501 4000 03000000 00000010" + // type, combine_len, action, flags
		"04000000 00000000 44332211 0100 0000" + // sigevent: notify, coid, value, code, priority
		"0000000000000000 00000000 00000000 00000000 00000000 00000000 0000000000000000" + // mgr to timo
		"0700000000000000 feffffff01000000 40420f0000000000"
	goldenPulse = "0000 0000 01 000000 4433221100000000 00000000 00000000"
	goldenReply = "00000000 00000000 12000000 00000000" + // zero, ret_val, nbytes, zero2
		"0500000000000000 0200000000000000 6869"
	goldenFailure = "00000000 08000000 1a000000 00000000" +
		"0401000000000000 0200000000000000 6e6f 0000000000000000" // ETIMEDOUT as QNX counts, the detail, no other cause
)

func unhex(text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return data
}

func dirty() *Buffer { return (*Buffer)(bytes.Repeat([]byte{0xAA}, MaxMessage)) }

func TestGoldenBytes(t *testing.T) {
	watch := Watch{Token: 0x11223344, Object: 7, Number: 0x1FFFFFFFE, Nanoseconds: 1e6}
	pulse := Pulse(watch.Token)
	reply := Writer{Buffer: dirty()}
	reply.Words(5)
	reply.Text("hi")
	for golden, got := range map[string][]byte{
		goldenConnect: dirty().Connect(),
		goldenClose:   dirty().Close(),
		goldenRing:    dirty().Devctl(Ring, 7, 0x102),
		goldenNotify:  dirty().Notify(watch),
		goldenPulse:   pulse[:],
		goldenReply:   reply.Finish(nil),
		goldenFailure: (&Writer{Buffer: dirty()}).Finish(errs.Wrap(errs.Timeout, syscall.ETIMEDOUT, "no")),

		"00000000 00000010" + strings.Repeat("00", 56): dirty().NotifyReply(true),
	} {
		if !bytes.Equal(got, unhex(golden)) {
			t.Errorf("got  %x\nwant %x", got, unhex(golden))
		}
	}
	for golden, want := range map[string]Request{
		goldenConnect: {Type: Connect},
		goldenClose:   {Type: Close},
		goldenRing:    {Type: Devctl, Command: Ring, Data: unhex(goldenRing)[16:]},
		goldenNotify:  {Type: Notify, Watch: watch},
	} {
		if got, errno := DecodeRequest(unhex(golden)); errno != EOK || !reflect.DeepEqual(got, want) {
			t.Errorf("decoded %+v, %v; want %+v", got, errno, want)
		}
	}
	if token, ok := DecodePulse(unhex(goldenPulse)); !ok || token != watch.Token {
		t.Errorf("the pulse has token %#x, %v", token, ok)
	}
}

func TestOtherPulsesAndOverlongRepliesAreRefused(t *testing.T) {
	for field, at := range map[string]int{"type": 0, "subtype": 2, "code": 4} {
		pulse := unhex(goldenPulse)
		pulse[at]++
		if token, ok := DecodePulse(pulse); ok {
			t.Errorf("a pulse of another %s has token %#x", field, token)
		}
	}
	for size, want := range map[int]error{MaxMessage: nil, MaxMessage + 1: syscall.EBADMSG} {
		reply := make([]byte, size)
		le.PutUint32(reply[8:], uint32(size-devctlBytes))
		if _, err := DecodeReply(reply); !errors.Is(err, want) {
			t.Errorf("a reply of %d bytes gives %v", size, err)
		}
	}
}

func TestCommandWordsAreQNXs(t *testing.T) {
	const fionread, tiocswinsz Command = 0x4004667F, 0x80087467
	if fionread != FromServer|4<<16|'f'<<8|127 || tiocswinsz != ToServer|8<<16|'t'<<8|103 {
		t.Error("the direction bits are not QNX's")
	}
	if fionread.Size() != 4 || tiocswinsz.Size() != 8 || Command(0xFFFFFFFF).Size() != 16383 {
		t.Error("the size field is not QNX's")
	}
}

func TestErrnos(t *testing.T) {
	for local, want := range map[syscall.Errno]Errno{
		0: 0, syscall.EPERM: 1, syscall.ERANGE: 34, syscall.ENOMSG: 35, syscall.EDEADLK: 45, syscall.ECANCELED: 47,
		syscall.ENOTSUP: 48, syscall.ETIME: 62, syscall.EBADMSG: 77, syscall.EOVERFLOW: 79, syscall.ENOSYS: 89,
		syscall.EMSGSIZE: 240, syscall.ECONNRESET: 254, syscall.ETIMEDOUT: 260, syscall.ECONNREFUSED: 261,
	} {
		if got := FromLocal(local); got != want || want.Local() != local || !errors.Is(want, local) || want.Error() != local.Error() {
			t.Errorf("%v is %d on QNX and comes back as %v; want %d", local, got, want.Local(), want)
		}
	}
	if FromLocal(syscall.EHOSTDOWN) != EIO || Errno(312).Local() != syscall.EIO {
		t.Error("a number without a counterpart must become EIO")
	}
}

func patched(golden string, at int, value byte) []byte {
	m := unhex(golden)
	m[at] = value
	return m
}

func TestBadRequestsAreRefused(t *testing.T) {
	subpath := append(patched(goldenConnect, 34, 2)[:connectBytes], 'x', 0)
	for name, c := range map[string]struct {
		message []byte
		want    Errno
	}{
		"read":              {unhex("0101 1000"), ENOSYS},
		"combined connect":  {patched(goldenConnect, 2, 0), ENOSYS},
		"path with no NUL":  {patched(goldenConnect, 40, 'x'), EBADMSG},
		"path below ours":   {subpath, ENOENT},
		"nbytes too large":  {patched(goldenRing, 11, 0x7F), EBADMSG},
		"combined devctl":   {patched(goldenRing, 3, 0x80), EBADMSG},
		"combined close":    {patched(goldenClose, 3, 0x80), EBADMSG},
		"other action":      {patched(goldenNotify, 4, 0), EINVAL},
		"signal, not pulse": {patched(goldenNotify, 12, 1), EINVAL},
	} {
		if _, errno := DecodeRequest(c.message); errno != c.want {
			t.Errorf("%s: %v, want %v", name, errno, c.want)
		}
	}
	huge := append(unhex(goldenRing), make([]byte, 1<<20)...)
	var errno Errno
	if allocs := testing.AllocsPerRun(5, func() { _, errno = DecodeRequest(huge) }); allocs != 0 || errno != EMSGSIZE {
		t.Errorf("an oversized message: %v after %v allocations", errno, allocs)
	}
}

func TestEveryTruncationIsNoticed(t *testing.T) {
	for golden, refuses := range map[string]func([]byte) bool{
		goldenConnect: refusesRequest, goldenClose: refusesRequest, goldenRing: refusesRequest, goldenNotify: refusesRequest,
		goldenReply: refusesReply, goldenFailure: refusesReply,
		goldenPulse:              func(m []byte) bool { _, ok := DecodePulse(m); return !ok },
		strings.Repeat("00", 64): func(m []byte) bool { _, err := DecodeNotifyReply(m); return err != nil },
	} {
		whole := unhex(golden)
		for size := range len(whole) + 1 {
			if refused := refuses(whole[:size]); refused != (size < len(whole)) {
				t.Errorf("%d bytes of %x: refused is %v", size, whole, refused)
			}
		}
	}
	if !refusesReply(patched(goldenFailure, 4, 13)) || !refusesReply(patched(goldenFailure, 24, 200)) {
		t.Error("an unknown kind or an overlong text was accepted")
	}
}

func refusesRequest(m []byte) bool { _, errno := DecodeRequest(m); return errno == EBADMSG }
func refusesReply(m []byte) bool   { _, err := DecodeReply(m); return errors.Is(err, syscall.EBADMSG) }

func crossed(err error) error {
	_, err = DecodeReply((&Writer{Buffer: dirty()}).Finish(err))
	return err
}

func TestErrorsCrossWithKindTextAndErrno(t *testing.T) {
	causes := []error{nil, syscall.EACCES, syscall.ETIMEDOUT, &fs.PathError{Op: "open", Path: "/dev/nvmap", Err: syscall.EACCES}}
	for _, kind := range kinds() {
		for _, cause := range causes {
			sent := errs.Wrap(kind, cause, "size is %d", 7)
			var sentErrno, gotErrno syscall.Errno
			got := crossed(sent)
			if errors.As(sent, &sentErrno) != errors.As(got, &gotErrno) || gotErrno != sentErrno ||
				!errors.Is(got, kind) || got.Error() != sent.Error() {
				t.Errorf("sent %v, got %v", sent, got)
			}
		}
	}
	if got := crossed(errs.Wrap(errs.Resource, syscall.EHOSTDOWN, "x")); !strings.Contains(got.Error(), syscall.EHOSTDOWN.Error()) {
		t.Errorf("an errno without a QNX number lost its text: %v", got)
	}
	got := crossed(errs.New(errs.FatalOS, "%s", strings.Repeat("x", 2*MaxData)))
	if errs.IsFatal(got) || !errors.Is(got, errs.Resource) || !strings.Contains(got.Error(), "fatal OS error: xxx") {
		t.Errorf("the server's fatal error arrives as %.100v", got)
	}
}

func TestALostGPUCrossesWithEveryKind(t *testing.T) {
	for _, kind := range kinds() {
		plain := errs.Wrap(kind, syscall.ENODEV, "open")
		lost := errs.WithDeviceLost(plain)
		_, afterWait := DecodeNotifyReply(dirty().NotifyFailure(lost))
		for _, got := range []error{crossed(lost), afterWait} {
			if !errors.Is(got, errs.DeviceLost) || !errors.Is(got, kind) || got.Error() != lost.Error() {
				t.Errorf("sent %v, got %v", lost, got)
			}
		}
		if errors.Is(crossed(plain), errs.DeviceLost) {
			t.Errorf("%v has become a lost GPU", plain)
		}
	}
	onlyLost := patched(goldenFailure, 4, 0)
	onlyLost[6] = 1
	if _, err := DecodeNotifyReply(append(dirty().NotifyReply(true), unhex(goldenReply)...)); err == nil || !refusesReply(onlyLost) {
		t.Error("results after a notify's reply, or a lost GPU with no kind, were accepted")
	}
}

func TestAReplyThatDoesNotFitIsAnError(t *testing.T) {
	w := Writer{Buffer: dirty()}
	w.Words(make([]uint64, MaxData/wordBytes)...)
	if _, err := DecodeReply(w.Finish(nil)); err != nil {
		t.Errorf("a full reply: %v", err)
	}
	w.Words(make([]uint64, MaxData/wordBytes)...)
	w.Text("more")
	if _, err := DecodeReply(w.Finish(nil)); !errors.Is(err, syscall.EMSGSIZE) {
		t.Errorf("an overfull reply: %v", err)
	}
}

// A field that is added to DeviceInfo and not sent fails here.
func TestEveryFieldOfDeviceInfoCrosses(t *testing.T) {
	var sent backend.DeviceInfo
	fields := reflect.ValueOf(&sent).Elem()
	for i := range fields.NumField() {
		switch f := fields.Field(i); {
		case f.CanInt():
			f.SetInt(int64(i))
		case f.CanUint():
			f.SetUint(uint64(i))
		case f.Kind() == reflect.Bool:
			f.SetBool(true)
		default:
			f.SetString(strings.Repeat("x", i+1))
		}
	}
	w := Writer{Buffer: dirty()}
	w.DeviceInfo(sent)
	r, err := DecodeReply(w.Finish(nil))
	if got := r.DeviceInfo(); err != nil || r.Err() != nil || got != sent {
		t.Errorf("sent %+v\ngot  %+v, %v", sent, got, err)
	}
}

func TestTextAsArguments(t *testing.T) {
	for _, text := range []string{"", "gpu", "12345678", "VDD_GPU_SOC\x00é"} {
		request, _ := DecodeRequest(dirty().Devctl(ReadSensor, TextWords(text)...))
		if r := NewReader(request.Data); r.Text() != text || r.Err() != nil {
			t.Errorf("%q did not cross", text)
		}
	}
}

func TestStates(t *testing.T) {
	for name, mode := range map[string]backend.Modes{
		"init-done": backend.Init, "operational-start": backend.Runtime, "operational": backend.Runtime, "deinit-prepare": backend.Deinit,
	} {
		state, err := ParseState(strings.ToUpper(name))
		if err != nil || state.String() != name || state.Admit("Call", mode) != nil {
			t.Errorf("%s: %v, %v", name, state, err)
		}
		err = state.Admit("Device.CreateMemory", backend.AllModes&^mode)
		if !errors.Is(err, errs.InvalidDVMSState) || !strings.Contains(err.Error(), "Device.CreateMemory is not allowed in state "+name+",") {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := ParseState("running"); !errors.Is(err, errs.BadParameter) || !strings.Contains(err.Error(), "operational-start") {
		t.Errorf("an unknown name: %v", err)
	}
	if State(9).Admit("Call", backend.AllModes) == nil {
		t.Error("an unknown state admits calls")
	}
}

func FuzzDecodeRequest(f *testing.F) {
	for _, golden := range []string{goldenConnect, goldenClose, goldenRing, goldenNotify} {
		f.Add(unhex(golden))
	}
	f.Fuzz(func(t *testing.T, m []byte) {
		request, errno := DecodeRequest(m)
		switch {
		case errno != EOK:
		case request.Type == Devctl && !bytes.Equal(request.Data, m[devctlBytes:]), len(request.Data) > MaxData:
			t.Fatalf("data %x of %x", request.Data, m)
		case request.Type == Notify:
			if again, _ := DecodeRequest(new(Buffer).Notify(request.Watch)); again.Watch != request.Watch {
				t.Fatalf("%+v became %+v", request.Watch, again.Watch)
			}
		}
	})
}

func FuzzDecodeReply(f *testing.F) {
	for _, golden := range []string{goldenReply, goldenFailure, goldenPulse} {
		f.Add(unhex(golden))
	}
	f.Fuzz(func(t *testing.T, m []byte) {
		DecodePulse(m)
		_, _ = DecodeNotifyReply(m)
		r, err := DecodeReply(m)
		if known := kinds(); err != nil && !slices.Contains(known[:], err.(*errs.Error).Kind) {
			t.Fatalf("an error of no known kind: %v", err)
		}
		if count := r.Count(2); count*2*wordBytes > len(m) {
			t.Fatalf("a list of %d in %d bytes", count, len(m))
		}
		if info := r.DeviceInfo(); len(info.Name)+len(info.Chip)+len(info.ABI) > len(m) {
			t.Fatalf("%+v from %d bytes", info, len(m))
		}
	})
}
