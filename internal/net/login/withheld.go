package login

import (
	"bytes"
	"maps"
	"reflect"
	"regexp"
	"slices"
)

// The broker knows no host for some tokens, such as an MCP server's. Unless the user shows the login to the task, the
// task's copy lacks the entries that hold such a token, and the real file keeps them.

// Unbrokered returns the top-level keys of a login whose secrets can't be brokered. For a login that is not a JSON
// object, it returns one empty key.
func Unbrokered(path string, data []byte) (entries []string) {
	d := parse(data)
	if d == nil && len(bytes.TrimSpace(data)) > 0 {
		return []string{""}
	}
	for _, t := range d.brokered(path) {
		delete(t.holder, t.key)
	}
	for _, entry := range slices.Sorted(maps.Keys(d)) {
		if holdsSecret(entry, d[entry]) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func holdsSecret(key string, value any) bool {
	switch value := value.(type) {
	case string:
		_, hasRole := roles[key]
		isSecret := hasRole || regexp.MustCompile(`(?i)(secret|password|token|key)$`).MatchString(key)
		return isSecret && value != "" && (key != "key" || !isReference(value))
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return holdsSecret(key, item) })
	case map[string]any:
		for key, inner := range value {
			if holdsSecret(key, inner) {
				return true
			}
		}
	}
	return false
}

// Withheld returns a login without what can't be brokered.
func Withheld(path string, data []byte) []byte {
	d, entries := parse(data), Unbrokered(path, data)
	switch {
	case len(entries) == 0:
		return data
	case d == nil && bytes.HasPrefix(data, []byte("[")):
		return []byte("[]\n")
	case d == nil:
		return nil
	}
	for _, entry := range entries {
		delete(d, entry)
	}
	return d.bytes()
}

// Restored returns the task's version of a login with what Withheld takes out of the real version. It fails if the task
// has put a secret of its own in such a place.
func Restored(path string, tasks, real []byte) ([]byte, error) {
	d, current, entries := parse(tasks), parse(real), Unbrokered(path, real)
	switch {
	case len(entries) == 0:
		return tasks, nil
	case bytes.Equal(tasks, real) || bytes.Equal(tasks, Withheld(path, real)):
		return real, nil
	case d == nil || current == nil:
		return nil, errOtherTokens
	}
	for _, entry := range entries {
		if holdsSecret(entry, d[entry]) && !reflect.DeepEqual(d[entry], current[entry]) {
			return nil, errOtherTokens
		}
		d[entry] = current[entry]
	}
	return d.bytes(), nil
}
