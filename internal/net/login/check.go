package login

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// ErrUnfinished means that a login is empty or cut short, as it is while an agent writes it.
var ErrUnfinished = errors.New("it is not whole")

// Check returns an error if a task's new version of a login must not replace the old, real version: because the new
// version is unfinished, or has a new entry that would run a program. runs holds the prefixes that mark such an entry,
// from agent.Preset.Runs.
func Check(path string, old, new []byte, runs []string) error {
	isJSON := json.Valid(old) || len(runs) > 0 || strings.HasSuffix(path, ".json") && bytes.HasPrefix(new, []byte("{"))
	if len(new) == 0 || isJSON && !json.Valid(new) {
		return ErrUnfinished
	}
	known := stringsIn(old)
	for _, value := range stringsIn(new) {
		isProgram := slices.ContainsFunc(runs, func(prefix string) bool { return strings.HasPrefix(value, prefix) })
		if isProgram && (!slices.Contains(known, value) || !wasInSameEntries(old, new, value)) {
			return errors.New("it has an entry that would run a program outside the sandbox")
		}
	}
	return nil
}

// wasInSameEntries reports whether each top-level entry that contains value in the new login also contained it
// in the old login.
func wasInSameEntries(old, new []byte, value string) bool {
	var before, after map[string]json.RawMessage
	if json.Unmarshal(old, &before) != nil || json.Unmarshal(new, &after) != nil {
		return false
	}
	for name, entry := range after {
		if slices.Contains(stringsIn(entry), value) && !slices.Contains(stringsIn(before[name]), value) {
			return false
		}
	}
	return true
}

func stringsIn(document []byte) (values []string) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber() // or a number that is too large would end the reading
	for {
		token, err := decoder.Token()
		if err != nil {
			return values
		}
		if value, isString := token.(string); isString {
			values = append(values, value)
		}
	}
}
