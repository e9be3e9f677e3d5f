package cubin

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/internal/cubin/demangle"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// moduleOf returns a module with a kernel and a variable for each mangled name.
func moduleOf(names ...string) *Module {
	m := new(Module)
	for _, name := range names {
		demangled, _ := demangle.Name(name)
		m.Functions = append(m.Functions, Function{Name: name, Demangled: demangled})
		m.Variables = append(m.Variables, Variable{Name: name, Demangled: demangled})
	}
	m.indexNames()
	return m
}

func TestLookup(t *testing.T) {
	m := testutil.Must(Parse(sample(t, "cuda12.cubin"), 87))
	const scale = "_ZN6vision5scaleIfLi3EEEvPT_"
	for name, want := range map[string]string{
		scale: scale, "scale": scale, "vision::scale": scale, "scale<float,3>": scale, "vision::scale<float, 3>(float*)": scale,
		"fill(int *, int)": "_Z4fillPii", "empty": "empty",
	} {
		if f, err := m.Function(name); err != nil || f.Name != want {
			t.Errorf("%q gives %v, %v; want %s", name, f, err, want)
		}
	}
	for _, name := range []string{"", "scal", "cale", "vision", "Empty", "twice", "table"} {
		_, err := m.Function(name)
		wantError(t, err, errs.BadParameter, "vision::blur(float const*, float*) = _ZN6vision4blurEPKfPf, ")
	}
	_, err := m.Function("fill")
	wantError(t, err, errs.BadParameter, "ambiguous; use one of fill(double*, double) = _Z4fillPdd, fill(int*, int) = _Z4fillPii")
	_, err = new(Module).Variable("x")
	wantError(t, err, errs.BadParameter, `no variable "x"; it has none`)
	_, err = moduleOf(slices.Repeat([]string{"v"}, 70)...).Variable("x")
	wantError(t, err, errs.BadParameter, "v, and 6 more")
	_, err = moduleOf("two\nlines").Function("x")
	wantError(t, err, errs.BadParameter, `it has "two\nlines"`)
}

func TestOuterScopesMayBeLeftOut(t *testing.T) {
	const (
		f       = "_Z1fv"                 // f()
		af      = "_ZN1a1fEv"             // a::f()
		baf     = "_ZN1b1a1fEv"           // b::a::f()
		cbag    = "_ZN1c1b1a1gEv"         // c::b::a::g()
		cbaag   = "_ZN1c1b2aa1gEv"        // c::b::aa::g()
		hidden  = "_ZN12_GLOBAL__N_11hEv" // (anonymous namespace)::h()
		generic = "_ZN1a1tINS_1QEEEvPT_"  // a::t<a::Q>(a::Q*)
	)
	m := moduleOf(f, af, baf, cbag, cbaag, hidden, generic)
	for name, want := range map[string]string{
		"f": f, "a::f": af, "b::a::f()": baf, "a::g": cbag, "b::aa::g": cbaag,
		"h": hidden, "(anonymous namespace)::h": hidden, "t": generic, "t<a::Q>": generic, "a::t<a::Q>(a::Q *)": generic,
	} {
		if got, err := m.Function(name); err != nil || got.Name != want {
			t.Errorf("%q gives %v, %v; want %s", name, got, err, want)
		}
	}
	for name, want := range map[string]string{"g": "ambiguous", "b::f": "no kernel", "c::g": "no kernel", "Q": "no kernel"} {
		_, err := m.Function(name)
		wantError(t, err, errs.BadParameter, want)
	}
}

// The names are those that c++filt prints, and those that a person would type.
func TestNamesMayBeTypedOrPasted(t *testing.T) {
	const (
		down    = "_Z4fillIL5Order1EEvPi"
		values  = "_Z6valuesILN4tile4SideEn1ELb1ELc97ELj3ELln4EEvv"
		unary   = "_Z5unaryIXadL_ZN38_INTERNAL_9e83eaee_8_names_cu__Z3addff6negateEfEEEvP6__half"
		enabled = "_Z7enabledIfENSt9enable_ifIXgtstT_Li2EEvE4typeEPS1_"
		hidden  = "_ZN12_GLOBAL__N_16hiddenIiEEvv"
		lambda  = "_Z5applyIZ3allvEUliE_EvT_"
	)
	m := moduleOf("_Z4fillIL5Order0EEvPi", "_Z6valuesILN4tile4SideEn1ELb1ELc97ELj3ELl4EEvv",
		down, values, unary, enabled, hidden, lambda, "unbalanced))", "_Z2$kIiEvv", "_Z6ÄrgerIiEvv", "_Z5smallILsn3EEvv")
	for name, want := range map[string]string{
		"fill<(Order)1>":                                         down,
		"void fill<(Order)1>(int*)":                              down,
		"values<(tile::Side)-1, true, 97, 3, -4>":                values,
		"void values<(tile::Side)-1, true, (char)97, 3u, -4l>()": values,
		"void $k<int>()":                                         "_Z2$kIiEvv",
		"void Ärger<int>()":                                      "_Z6ÄrgerIiEvv",
		"void small<(short)-3>()":                                "_Z5smallILsn3EEvv",
		"Void<float> enabled<float>(float*)":                     enabled,
		"unary<&negate>":                                         unary,
		"void unary<&_INTERNAL_9e83eaee_8_names_cu__Z3addff::negate>(__half*)":      unary,
		"std::enable_if<((sizeof (float))>(2)), void>::type enabled<float>(float*)": enabled,
		"void (anonymous namespace)::hidden<int>()":                                 hidden,
		"apply<all()::{lambda(int)#1}>":                                             lambda,
	} {
		if got, err := m.Function(name); err != nil || got.Name != want {
			t.Errorf("%q gives %v, %v; want %s", name, got, err, want)
		}
	}
}

func FuzzLookup(f *testing.F) {
	f.Add("_Z4fillIL5Order1EEvPi", "void fill<(Order)1>(int*)")
	f.Add("_Z4<1EEM", "") // A name with no identifier must not be ambiguous with itself.
	f.Fuzz(func(t *testing.T, symbol, name string) {
		m := moduleOf(symbol)
		_, _ = m.Function(name)
		if _, err := m.Function(m.Functions[0].Demangled); err != nil {
			t.Errorf("a kernel cannot be found by the name that is shown for it: %v", err)
		}
	})
}

// crowds are the ways in which a module comes to have many symbols. Each gives
// the nth symbol's mangled name, and the name that a program would look up.
var crowds = map[string]func(n int) (mangled, wanted string){
	"plain": func(n int) (string, string) {
		return fmt.Sprintf("k%06d", n), fmt.Sprintf("k%06d", n)
	},
	"functions": func(n int) (string, string) {
		return fmt.Sprintf("_ZN2ns7k%06dEPf", n), fmt.Sprintf("k%06d", n)
	},
	"instances": func(n int) (string, string) {
		return fmt.Sprintf("_Z1kILi%dEEvPf", n), fmt.Sprintf("k<%d>", n)
	},
	"namespaces": func(n int) (string, string) {
		return fmt.Sprintf("_ZN3top7n%06d1kEPf", n), fmt.Sprintf("n%06d::k", n)
	},
}

func crowd(kind string, size int) (mangled, wanted []string) {
	mangled, wanted = make([]string, size), make([]string, size)
	for n := range size {
		mangled[n], wanted[n] = crowds[kind](n)
	}
	return mangled, wanted
}

func TestEverySymbolOfALargeModuleIsFound(t *testing.T) {
	for kind := range crowds {
		mangled, wanted := crowd(kind, 2000)
		m := moduleOf(mangled...)
		for n, name := range wanted {
			if testutil.Must(m.Function(name)).Name != mangled[n] || testutil.Must(m.Variable(name)).Name != mangled[n] {
				t.Fatalf("%s does not give %s", name, mangled[n])
			}
		}
	}
}

// BenchmarkLookUpAll indexes a module and looks up each of its kernels. The time
// for one kernel should hardly grow with the module.
func BenchmarkLookUpAll(b *testing.B) {
	for _, kind := range strings.Fields("plain functions instances namespaces") {
		for _, size := range []int{100, 1000, 10_000} {
			b.Run(fmt.Sprint(kind, "/", size), func(b *testing.B) {
				mangled, wanted := crowd(kind, size)
				m := moduleOf(mangled...)
				m.Variables = nil
				for b.Loop() {
					m.indexNames()
					for _, name := range wanted {
						testutil.Must(m.Function(name))
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/kernel")
			})
		}
	}
}

func TestParamTypesAreGivenOnlyIfAllCanBeRead(t *testing.T) {
	for name, want := range map[string][]string{
		"a::f<(1>2), b>(P<int, (3<4)>, void (*)(int, int))": {"P<int, (3<4)>", "void (*)(int, int)"},
		"f(...)": nil,
		"f<...>": nil,
	} {
		f := Function{Name: "_Z", Demangled: name, Params: make([]Param, 2)}
		if got := f.ParamTypes(); !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
}
