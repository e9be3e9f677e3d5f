// Package small is the binding of one kernel for one chip. The program whose size is
// measured imports it, and its code must add next to nothing.
package small

//go:generate go run ../../../cmd/nvrmbind -arch=sm_87 brighten.cu
