package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

const (
	injectUsage   = "inject a `FAULT`: a kind of sim.Fault, then with commas any of " + faultFields + "; may be repeated"
	faultFields   = "after=N, delay=TIME, call=NAME, errno=NAME, unit=NAME, sm=N, lane=N, offset=N, address=N, bit=N, stuckat=0|1 and persistent"
	unitNames     = "integer, float, tensor, shared or copy"
	maxFaultBytes = 200
	maxErrno      = 255
)

// parseFault reads a value of --inject, such as "Delay,after=2,delay=20ms". Board.Inject checks that the parts fit together.
func parseFault(text string) (f sim.Fault, _ error) {
	if len(text) > maxFaultBytes {
		return f, fmt.Errorf("it has %d bytes; the limit is %d", len(text), maxFaultBytes)
	}
	parts := strings.Split(text, ",")
	var kinds []string
	for kind := sim.Hang; kind <= sim.BusySM; kind++ {
		kinds = append(kinds, kind.String())
		if strings.EqualFold(parts[0], kind.String()) {
			f.Kind = kind
		}
	}
	if f.Kind == 0 {
		return f, fmt.Errorf("it must start with one of %s", strings.Join(kinds, ", "))
	}
	for _, part := range parts[1:] {
		if err := setFaultField(&f, part); err != nil {
			return f, fmt.Errorf("%q %w", part, err)
		}
	}
	if f.Kind == sim.StuckBit && f.Unit == 0 {
		return f, errors.New("it needs unit=" + unitNames)
	}
	return f, nil
}

func setFaultField(f *sim.Fault, part string) (err error) {
	numbers := map[string]*int{"after": &f.After, "sm": &f.SM, "lane": &f.Lane, "offset": &f.Offset, "bit": &f.Bit, "stuckat": &f.StuckAt}
	name, value, _ := strings.Cut(part, "=")
	switch name = strings.ToLower(name); {
	case strings.EqualFold(part, "persistent"):
		f.Persistent = true
	case numbers[name] != nil:
		if *numbers[name], err = strconv.Atoi(value); err != nil {
			return errors.New("needs a whole number")
		}
	case name == "address":
		if f.Address, err = strconv.ParseUint(value, 0, 64); err != nil {
			return errors.New("needs a GPU address, such as 0x200010000")
		}
	case name == "unit":
		for unit := sim.IntegerUnit; unit <= sim.CopyEngine; unit++ {
			if strings.EqualFold(value, unit.String()) {
				f.Unit = unit
				return nil
			}
		}
		return errors.New("needs " + unitNames)
	case name == "delay":
		if f.Delay, err = time.ParseDuration(value); err != nil {
			return errors.New("needs a time, such as 20ms")
		}
	case name == "call":
		f.Call = value
	case name == "errno":
		for errno := syscall.Errno(1); errno <= maxErrno && value != ""; errno++ {
			if strings.EqualFold(unix.ErrnoName(errno), value) {
				f.Errno = errno
				return nil
			}
		}
		return errors.New("needs the name of an errno, such as EIO")
	case name == "kernel":
		return errors.New("cannot work, because the board does not see a program's kernel names; count with after=N")
	default:
		return errors.New("is none of " + faultFields)
	}
	return nil
}

// injectFaults arms the values of --inject.
func injectFaults(board *sim.Board, faults []string) ([]*sim.Injection, error) {
	var armed []*sim.Injection
	for _, text := range faults {
		fault, err := parseFault(text)
		if err == nil {
			armed = append(armed, board.Inject(fault))
			err = armed[len(armed)-1].Err()
		}
		if err != nil {
			return nil, usagef("--inject is %.200q; %v", text, err)
		}
	}
	return armed, nil
}
