package workspace

import (
	"errors"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/pathspec"
	"github.com/ws/ws/internal/policy"
)

// This file reads what users type, so that every front end takes the same words.

// Limits names those that SetLimit takes, as the flags do.
func Limits() []string { return []string{"timeout", "memory", "disk", "pids", "cpus"} }

// SetLimit sets one of the Limits from text such as 10m, 512M or none.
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

// ParseDuration reads a time such as 90s or 7d. It is negative for none.
func ParseDuration(value string) (time.Duration, error) { return policy.ParseDuration(value) }

// Choices returns the values of the flag profile, net, backend, kill-on or allow; nil for any other.
func Choices(flag string) []string {
	return slices.Clone(map[string][]string{
		"profile": append([]string{policy.Auto}, policy.Profiles...),
		"net":     policy.Nets,
		"backend": policy.Backends,
		"kill-on": policy.KillTriggers,
		"allow":   policy.Rules,
	}[flag])
}

// Excluding returns what leaves a path or pattern out, in any list of Paths.
func Excluding(path string) string { return pathspec.Excluding(path) }

// CutExclusion returns the path in one of Paths, and whether it is to be left out.
func CutExclusion(typed string) (path string, excluded bool) { return pathspec.Cut(typed) }

// NamedPaths returns a list of Paths without its exclusions.
func NamedPaths(typed []string) []string {
	return slices.DeleteFunc(slices.Clone(typed), func(word string) bool {
		_, excluded := pathspec.Cut(word)
		return excluded
	})
}
