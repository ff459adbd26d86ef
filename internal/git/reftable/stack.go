package reftable

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Names returns the tables that a tables.list names, oldest first.
func Names(list []byte) ([]string, error) {
	var names []string
	seen := map[string]bool{}
	for line := range strings.Lines(string(list)) {
		name, isWhole := strings.CutSuffix(line, "\n")
		switch {
		case !isWhole: // git does not read such a list either
			return nil, fmt.Errorf("tables.list is cut short at %q", name)
		case name == "":
			continue
		case name == "." || name == ".." || strings.ContainsAny(name, "/\\\x00"):
			return nil, fmt.Errorf("tables.list names %q, which is not a file beside it", name)
		case seen[name]: // or a short list could have one large file read without end
			return nil, fmt.Errorf("tables.list names %q twice", name)
		}
		seen[name] = true
		names = append(names, name)
	}
	return names, nil
}

// Stack is the refs and logs of some tables, merged. A Stack never changes.
type Stack struct {
	tables []table
	refs   map[string]string
	peeled map[string]string
	logs   func() (mergedLogs, error) // reads them once
}

// mergedLogs holds the log entries that no tombstone hides.
type mergedLogs struct {
	byRef     map[string][]storedLine // oldest first
	lastIndex uint64                  // of any log record
}

type storedLine struct {
	index uint64
	text  string // "" for git's marker
}

// Read merges the content of some tables, given oldest first. Logs are inflated only when Logs or Append needs them, so
// the caller must not change the tables' bytes afterwards. An empty stack is valid.
func Read(tables [][]byte) (*Stack, error) {
	s := &Stack{refs: map[string]string{}, peeled: map[string]string{}}
	s.logs = sync.OnceValues(s.readLogs)
	for at, data := range tables {
		t, err := openTable(data)
		if err != nil {
			return nil, unreadable(at, err)
		}
		if at > 0 && t.hashSize != s.tables[0].hashSize {
			return nil, fmt.Errorf("table %d of the reftable stack uses another hash than the first", at+1)
		}
		s.tables = append(s.tables, t)
	}
	if err := s.readRefs(); err != nil {
		return nil, err
	}
	return s, nil
}

func unreadable(at int, err error) error {
	return fmt.Errorf("table %d of the reftable stack can't be read: %w", at+1, err)
}

// Refs maps every name (HEAD and other root refs too) to a hex object name, or to "ref: TARGET".
func (s *Stack) Refs() map[string]string { return maps.Clone(s.refs) }

// Peeled maps each annotated tag among the values of Refs to the object that the tag leads to.
func (s *Stack) Peeled() map[string]string { return maps.Clone(s.peeled) }

// Logs maps each ref that has a log to its text exactly as the files backend stores it, oldest line
// first ("OLD NEW name <email> time zone\tmessage\n"; no tab if the message is empty).
// Git's marker entry for an empty log is left out, so the text of such a log is "".
func (s *Stack) Logs() (map[string]string, error) {
	logs, err := s.logs()
	if err != nil {
		return nil, err
	}
	texts := map[string]string{}
	for name, lines := range logs.byRef {
		var text strings.Builder
		for _, line := range lines {
			text.WriteString(line.text)
		}
		texts[name] = text.String()
	}
	return texts, nil
}

func (s *Stack) readRefs() error {
	left := allowanceFor(s.tables)
	for at, t := range s.tables {
		refs := scanner{table: t, allowance: &left, visit: s.mergeRef}
		if err := refs.scan(refBlock, 0); err != nil {
			return unreadable(at, err)
		}
	}
	return nil
}

func (s *Stack) mergeRef(name string, valueType byte, in *cursor) {
	if err := checkName(name); err != nil {
		in.fail(err)
	}
	r := takeRef(in, valueType, s.tables[0].hashSize)
	if r.value == "" {
		delete(s.refs, name)
		return
	}
	s.refs[name] = r.value
	if r.peeled != "" {
		s.peeled[r.value] = r.peeled
	}
}

func (s *Stack) readLogs() (mergedLogs, error) {
	type place struct {
		name  string
		index uint64
	}
	kept := map[place]string{}
	logs := mergedLogs{byRef: map[string][]storedLine{}}
	merge := func(key string, valueType byte, in *cursor) {
		name, index, err := parseLogKey(key)
		logs.lastIndex = max(logs.lastIndex, index)
		switch {
		case err != nil:
			in.fail(err)
		case valueType == logDeleted:
			delete(kept, place{name, index})
		case valueType == logUpdated:
			kept[place{name, index}] = shownLine(takeLogEntry(in, s.tables[0].hashSize))
		default:
			in.fail(fmt.Errorf("a log entry has the unknown type %d", valueType))
		}
	}
	left := allowanceFor(s.tables)
	for at, t := range s.tables {
		entries := scanner{table: t, allowance: &left, visit: merge}
		if err := entries.scan(logBlock, int(t.positions.logs)); err != nil {
			return mergedLogs{}, unreadable(at, err)
		}
	}
	for at, text := range kept {
		logs.byRef[at.name] = append(logs.byRef[at.name], storedLine{index: at.index, text: text})
	}
	for _, lines := range logs.byRef {
		slices.SortFunc(lines, func(a, b storedLine) int { return cmp.Compare(a.index, b.index) })
	}
	return logs, nil
}

func shownLine(e logEntry) string {
	if e.isMarker() {
		return ""
	}
	return e.line()
}
