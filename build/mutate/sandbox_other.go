//go:build !linux

package main

import (
	"os/exec"
	"time"
)

func startConfined(*exec.Cmd, string) (<-chan struct{}, error) { return nil, errNoLandlock }

func inspect(int) (cpu, queued time.Duration, bytes int64) { return 0, 0, 0 }
