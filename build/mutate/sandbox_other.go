//go:build !linux

package main

import (
	"os/exec"
	"time"
)

func startConfined(*exec.Cmd, string) (<-chan struct{}, error) { return nil, errNoLandlock }

func inspect(int) (cpu time.Duration, bytes int64, awake bool) { return 0, 0, false }
