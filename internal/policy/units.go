package policy

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Unlimited, as the value of a limit in Settings, removes the profile's limit.
const Unlimited = -1

func unlimited(s string) bool {
	return slices.Contains([]string{"0", "none", "unlimited"}, strings.ToLower(strings.TrimSpace(s)))
}

// quantity splits "1.5 GiB" into a positive number and a lower-case unit.
func quantity(s string) (float64, string, bool) {
	s = strings.ToLower(strings.TrimSpace(s))
	s = strings.TrimPrefix(s, "+")
	// TOML has these ways to write a whole number too.
	if slices.Contains([]string{"0x", "0o", "0b"}, s[:min(len(s), 2)]) && len(s) > 2 {
		n, err := strconv.ParseInt(s, 0, 64)
		return float64(n), "", err == nil && n > 0
	}
	unit := strings.TrimLeft(s, "0123456789._")
	n, err := strconv.ParseFloat(strings.ReplaceAll(s[:len(s)-len(unit)], "_", ""), 64)
	return n, strings.TrimSpace(unit), err == nil && n > 0
}

// ParseSize reads sizes such as 512M or 1.5GiB. Every unit is a power of 1024.
func ParseSize(s string) (int64, error) {
	if unlimited(s) {
		return Unlimited, nil
	}
	n, unit, ok := quantity(s)
	prefix := strings.TrimSuffix(strings.TrimSuffix(unit, "b"), "i")
	power := slices.Index([]string{"", "k", "m", "g", "t"}, prefix)
	n *= math.Pow(1024, float64(power))
	if !ok || power < 0 || n < 1 || n >= math.MaxInt64/2 {
		return 0, fmt.Errorf("%q is not a size such as 512M or 1.5GiB", s)
	}
	return int64(n), nil
}

// ParseDuration reads durations such as 90s, 1h30m or 7d. A bare number is seconds.
func ParseDuration(s string) (time.Duration, error) {
	if unlimited(s) {
		return Unlimited, nil
	}
	if d, err := time.ParseDuration(strings.ReplaceAll(s, " ", "")); err == nil && d > 0 {
		return d, nil
	}
	n, unit, ok := quantity(s)
	lengths := map[string]time.Duration{
		" s sec secs second seconds": time.Second,
		"m min mins minute minutes":  time.Minute,
		"h hr hour hours":            time.Hour,
		"d day days":                 24 * time.Hour,
		"w week weeks":               7 * 24 * time.Hour,
	}
	for names, length := range lengths {
		if ok && slices.Contains(strings.Split(names, " "), unit) && n*float64(length) < math.MaxInt64/2 {
			return time.Duration(n * float64(length)), nil
		}
	}
	return 0, fmt.Errorf("%q is not a duration such as 90s, 10m or 7d", s)
}

// ParseNumber reads a positive number, such as a count of CPUs. Like the other parsers of limits, it returns Unlimited
// for "0", "none" and "unlimited".
func ParseNumber(s string) (float64, error) {
	if unlimited(s) {
		return Unlimited, nil
	}
	n, unit, ok := quantity(s)
	if !ok || unit != "" || n < 0.01 || n > 1<<22 {
		return 0, fmt.Errorf("%q is not a positive number", s)
	}
	return n, nil
}

// OneOf returns an error that lists the choices, unless value is one of them.
func OneOf(value string, choices []string) error {
	if !slices.Contains(choices, value) {
		return fmt.Errorf("%q is not one of %s", value, strings.Join(choices, ", "))
	}
	return nil
}

// ParseCount is ParseNumber for whole numbers.
func ParseCount(s string) (int64, error) {
	n, err := ParseNumber(s)
	if err != nil || n != math.Trunc(n) {
		return 0, fmt.Errorf("%q is not a positive whole number", s)
	}
	return int64(n), nil
}
