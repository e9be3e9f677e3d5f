package nvrmgpu

import "fmt"

// VersionInfo is the library's version.
type VersionInfo struct {
	Major, Minor, Patch int
	// Suffix is empty for a release, and otherwise such as "-dev".
	Suffix string
}

// GetVersionInfo returns the library's version. It never fails, and needs no [Lib].
//
//nvrm:exempt
func GetVersionInfo() VersionInfo { return VersionInfo{Minor: 2} }

// String returns the version as in "0.2.0".
func (v VersionInfo) String() string {
	return fmt.Sprintf("%d.%d.%d%s", v.Major, v.Minor, v.Patch, v.Suffix)
}
