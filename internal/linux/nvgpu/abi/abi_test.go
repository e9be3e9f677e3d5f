package abi

import (
	"cmp"
	"encoding/json"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/testutil/reference"
)

// The tests walk the package's own declarations, so nothing that is added can
// escape the comparison with the tables.

type table struct {
	Ioctls map[string]struct {
		Number string
		Size   int64
	}
	Structs   map[string]cStruct
	Constants map[string]int64
}

type cStruct struct {
	Size   int64
	Fields []cField
}

type cField struct {
	Name, Type   string
	Offset, Size int64
}

func tables(t *testing.T) map[string]table {
	all := map[string]table{}
	for name, text := range map[string][]byte{"r35": reference.ABIR35, "r36": reference.ABIR36, "r39": reference.ABIR39()} {
		var parsed table
		if err := json.Unmarshal(text, &parsed); err != nil {
			t.Fatal(err)
		}
		all[name] = parsed
	}
	return all
}

// standIns resolves the imports without the toolchain's export data.
type standIns struct{}

func (standIns) Import(path string) (*types.Package, error) {
	source := "package structs; type HostLayout struct{}"
	if path != "structs" {
		source = `package ioctl
			type Request struct { Number uint32; Name string }
			type Pointer struct{ target *byte }
			func BytesOf(any) []byte { return nil }`
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, 0)
	if err != nil {
		return nil, err
	}
	return new(types.Config).Check(path, positions, []*ast.File{file}, nil)
}

func declarations(t *testing.T) (*types.Scope, []*ast.File) {
	paths, _ := filepath.Glob("*.go")
	positions := token.NewFileSet()
	var files []*ast.File
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(positions, path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	pkg, err := (&types.Config{Importer: standIns{}}).Check("abi", positions, files, nil)
	if err != nil {
		t.Fatal(err)
	}
	return pkg.Scope(), files
}

func checkRequest(t *testing.T, release string, table table, request ioctl.Request) bool {
	want, exists := table.Ioctls[request.Name]
	if number, _ := strconv.ParseUint(want.Number, 0, 32); exists && uint32(number) != request.Number {
		t.Errorf("%s: %s is %#x, want %s", release, request.Name, request.Number, want.Number)
	}
	return exists
}

func TestIoctlNumbers(t *testing.T) {
	all := tables(t)
	for _, release := range Releases {
		for _, request := range []ioctl.Request{
			release.OpenTSG, release.SetupBind, release.Alloc, release.QueryHeapParams,
			release.CreateFence, release.ExtractFence, cmp.Or(release.WaitSyncpoint, release.CreateFence),
		} {
			if !checkRequest(t, release.Name, all[release.Name], request) {
				t.Errorf("%s has no %s", release.Name, request.Name)
			}
		}
	}

	oneRelease := regexp.MustCompile(`^(NVHOST|HOST1X)_|_SUBCONTEXT$`)
	_, files := declarations(t)
	checked := 0
	for _, file := range files {
		ast.Inspect(file, func(node ast.Node) bool {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || len(spec.Values) != 1 {
				return true
			}
			literal, ok := spec.Values[0].(*ast.CompositeLit)
			if !ok || types.ExprString(literal.Type) != "ioctl.Request" {
				return false
			}
			field := func(i int) string { return types.ExprString(literal.Elts[i].(*ast.KeyValueExpr).Value) }
			number, _ := strconv.ParseUint(field(0), 0, 32)
			request := ioctl.Request{Number: uint32(number), Name: strings.Trim(field(1), `"`)}
			in35, in36 := checkRequest(t, "r35", all["r35"], request), checkRequest(t, "r36", all["r36"], request)
			if in39 := checkRequest(t, "r39", all["r39"], request); in39 != in36 || !in35 && !in36 || in35 != in36 && !oneRelease.MatchString(request.Name) {
				t.Errorf("%s: in r35 %v, in r36 %v", request.Name, in35, in36)
			}
			checked++
			return false
		})
	}
	if checked < 40 {
		t.Errorf("found only %d ioctls", checked)
	}
}

func TestConstants(t *testing.T) {
	inFewerTables := map[string]int{"MAP_BUFFER_FLAGS_DIRECT_KIND_CTRL": 1, "TSG_SUBCONTEXT_TYPE_ASYNC": 2}
	all := tables(t)
	scope, _ := declarations(t)
	for _, name := range scope.Names() {
		declared, ok := scope.Lookup(name).(*types.Const)
		if !ok || strings.HasPrefix(name, "CharacteristicsSize") {
			continue
		}
		got, _ := constant.Int64Val(declared.Val())
		found := 0
		for release, table := range all {
			for _, prefix := range []string{"", "NVGPU_", "NVGPU_GPU_", "NVGPU_AS_", "NVMAP_"} {
				if want, ok := table.Constants[prefix+name]; ok {
					found++
					if got != want {
						t.Errorf("%s: %s is %d, want %d", release, name, got, want)
					}
				}
			}
		}
		if found != cmp.Or(inFewerTables[name], len(all)) {
			t.Errorf("%s is in %d tables", name, found)
		}
	}
	for _, release := range Releases {
		table := all[release.Name]
		if want := table.Structs["nvgpu_gpu_characteristics"].Size; int64(release.CharacteristicsSize) != want {
			t.Errorf("%s: the characteristics take %d bytes, want %d", release.Name, release.CharacteristicsSize, want)
		}
		if _, has := table.Ioctls[CreateSubcontext.Name]; has != release.CreatesSubcontexts {
			t.Errorf("%s: whether it creates subcontexts should be %v", release.Name, has)
		}
	}
}

// twins are the C structs that a Go struct serves besides the one in its
// comment, and renamed the fields whose names differ.
var (
	twins = map[string][]string{
		"FencePoint":       {"nvhost_ctrl_sync_fence_info"},
		"FenceExtractArgs": {"nvhost_ctrl_sync_file_extract"},
		"TemperatureArgs":  {"nvgpu_gpu_set_therm_alert_limit_args"},
	}
	renamed = map[string]string{"Threshold": "thresh", "FenceFD": "fd", "Temperature": "temp_f24_8"}
	// appended are the structs that are longer than release 35's.
	appended = []string{"OpenTSGArgs", "SetupBindArgs", "AllocArgs", "QueryHeapArgs", "FenceExtractArgs"}
	only     = map[string]string{"Characteristics": "r36", "CharacteristicsR35": "r35", "CharacteristicsR39": "r39"}
)

func TestStructLayouts(t *testing.T) {
	all := tables(t)
	scope, files := declarations(t)
	for _, file := range files {
		for _, declaration := range file.Decls {
			group, ok := declaration.(*ast.GenDecl)
			if !ok || group.Tok != token.TYPE {
				continue
			}
			name := group.Specs[0].(*ast.TypeSpec).Name.Name
			if name == "Release" {
				continue
			}
			cName := strings.TrimRight(strings.Fields(group.Doc.Text())[2], ".,")
			for _, cName := range append(twins[name], cName) {
				found := false
				for release, table := range all {
					if want, ok := table.Structs[cName]; ok && (only[name] == "" || only[name] == release) {
						found = true
						checkStruct(t, release, name, scope.Lookup(name).Type().Underlying().(*types.Struct), want)
					}
				}
				if !found {
					t.Errorf("%s: no table has %s", name, cName)
				}
			}
		}
	}
}

func checkStruct(t *testing.T, release, name string, got *types.Struct, want cStruct) {
	sizes := types.SizesFor("gc", "arm64")
	longer := release == "r35" && slices.Contains(appended, name) || release == "r36" && name == "AllocArgs"
	if size := sizes.Sizeof(got); size != want.Size && (!longer || size < want.Size) {
		t.Errorf("%s: %s takes %d bytes, want %d", release, name, size, want.Size)
	}
	fields := slices.Collect(got.Fields())
	for i, offset := range sizes.Offsetsof(fields) {
		field := fields[i]
		if field.Name() == "_" || longer && offset >= want.Size {
			continue
		}
		at := slices.IndexFunc(want.Fields, func(c cField) bool {
			return strings.EqualFold(strings.ReplaceAll(c.Name, "_", ""), field.Name()) || c.Name == renamed[field.Name()]
		})
		if at < 0 {
			t.Errorf("%s: %s.%s is not in the table", release, name, field.Name())
			continue
		}
		c, signed := want.Fields[at], strings.HasPrefix(field.Type().String(), "int")
		if offset != c.Offset || sizes.Sizeof(field.Type()) != c.Size || signed != (c.Type[0] == 's') {
			t.Errorf("%s: %s.%s is a %v at %d, want %+v", release, name, field.Name(), field.Type(), offset, c)
		}
	}
}
