package workspace

import (
	"errors"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/pathspec"
	"github.com/ws/ws/internal/policy"
)

// This file parses what users type, so that every front end accepts the same syntax.

// Limits returns the names that SetLimit accepts, which are also the names of the flags.
func Limits() []string { return []string{"timeout", "memory", "disk", "pids", "cpus"} }

// SetLimit sets the named limit from text such as "10m", "512M" or "none". Limits lists the names.
func (s *Sandbox) SetLimit(name, value string) (err error) {
	switch name {
	case "timeout":
		s.Timeout, err = policy.ParseDuration(value)
	case "memory":
		s.Memory, err = policy.ParseSize(value)
	case "disk":
		s.Disk, err = policy.ParseSize(value)
	case "cpus":
		s.CPUs, err = policy.ParseNumber(value)
	case "pids":
		var count int64
		count, err = policy.ParseCount(value)
		s.Pids = int(count)
	default:
		err = errors.New("there is no such limit")
	}
	return err
}

// ParseDuration parses a length of time such as "90s" or "7d". For "none" the result is negative.
func ParseDuration(value string) (time.Duration, error) { return policy.ParseDuration(value) }

// Choices returns the values that the flag "profile", "net", "backend", "kill-on" or "allow" accepts. It returns nil
// for any other flag.
func Choices(flag string) []string {
	return slices.Clone(map[string][]string{
		"profile": append([]string{policy.Auto}, policy.Profiles...),
		"net":     policy.Nets,
		"backend": policy.Backends,
		"kill-on": policy.KillTriggers,
		"allow":   policy.Rules,
	}[flag])
}

// Excluding returns the element to add to ReviewOptions.Paths, or to any such list, to leave out a path or pattern.
func Excluding(path string) string { return pathspec.Excluding(path) }

// CutExclusion parses one element of a list such as ReviewOptions.Paths. It returns the path without any prefix that
// marks an exclusion, and whether there was such a prefix.
func CutExclusion(typed string) (path string, excluded bool) { return pathspec.Cut(typed) }

// NamedPaths returns a copy of a list such as ReviewOptions.Paths without its exclusions.
func NamedPaths(typed []string) []string {
	return slices.DeleteFunc(slices.Clone(typed), func(word string) bool {
		_, excluded := pathspec.Cut(word)
		return excluded
	})
}
