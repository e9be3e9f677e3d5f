// Package bounds holds the promises of docs/runtime.md: what a call may allocate, open and
// map in the Runtime mode, and how many system calls it makes. Each call is measured from
// its first use, on a board of its own.
package bounds
