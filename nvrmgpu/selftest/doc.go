// Package selftest is a short known-answer test of the GPU, which firmware runs at
// start-up and then between frames. It is in the safety subset.
//
// Each run draws new data. The copy engine moves some and fills some memory. Then a
// kernel tests the integer, float and tensor units and the shared memory of every SM,
// and the CPU compares the results with its own. The GPU decides where blocks run, so
// each block reports its SM, and a run passes only once all of them have been seen.
//
// The test finds faults that last. It cannot vouch for other work: a fault that
// strikes between two runs, or in a part that it does not reach, goes unseen.
// docs/selftest.md says what it covers.
package selftest
