package reftable

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

const (
	defaultBlockSize = 4096 // git's
	// No repository counts this far, so a higher index is an attempt to make the next one wrap around.
	maxUpdateIndex = math.MaxInt64
)

// Update is a change to a stack. Deleting a ref leaves the ref's log, unless Logs deletes the log too.
type Update struct {
	Refs   map[string]string // new values; "" deletes
	Peeled map[string]string // for each annotated tag among the new values, the object that it leads to
	Logs   map[string]string // the whole new text of each log that changes; "" deletes it
}

// Table is a file to add to the stack's directory.
type Table struct {
	Name string
	Data []byte
}

// logChange turns one ref's log into another.
type logChange struct {
	dropped []storedLine
	added   []string
}

// Append returns the tables that make the update when added to the end of tables.list: one, since a
// table holds any number of blocks, or none if there is nothing to write. Names and bytes depend only
// on the stack and the update. If a log only grows, only its new lines are written.
//
// A message is cut at half a block, as git cuts it. An empty stack takes its hash from the objects
// in the update, and SHA-1 if there are none.
func (s *Stack) Append(u Update) ([]Table, error) {
	changes, lastLogIndex, err := s.logChanges(u.Logs)
	if err != nil {
		return nil, err
	}
	if len(u.Refs) == 0 && len(changes) == 0 {
		return nil, nil
	}
	h := s.format(u)
	lastIndex := lastLogIndex
	for _, t := range s.tables {
		lastIndex = max(lastIndex, t.maxIndex)
	}
	if lastIndex > maxUpdateIndex {
		return nil, errors.New("the reftable stack has run out of update indexes")
	}
	// Each new line of a log needs an index of its own. Different logs can use the same ones.
	h.minIndex = lastIndex + 1
	h.maxIndex = h.minIndex
	for _, change := range changes {
		h.maxIndex = max(h.maxIndex, lastIndex+uint64(len(change.added)))
	}
	refs, err := s.refRecords(u, h)
	if err != nil {
		return nil, err
	}
	logs, err := logRecords(changes, h)
	if err != nil {
		return nil, err
	}
	data, err := writeTable(h, refs, logs)
	if err != nil {
		return nil, err
	}
	// Git checks the form of the name. Its own last part is random.
	sum := sha256.Sum256(data)
	name := fmt.Sprintf("0x%012x-0x%012x-%x.ref", h.minIndex, h.maxIndex, sum[:4])
	return []Table{{Name: name, Data: data}}, nil
}

// format follows the newest table, whose block size is the best sign of the one that git will compact with.
func (s *Stack) format(u Update) header {
	if len(s.tables) > 0 {
		newest := s.tables[len(s.tables)-1].header
		newest.blockSize = cmp.Or(newest.blockSize, defaultBlockSize)
		return newest
	}
	if u.usesSHA256() {
		return header{version: versionAnyHash, blockSize: defaultBlockSize, hashSize: sha256.Size}
	}
	return header{version: versionSHA1, blockSize: defaultBlockSize, hashSize: sha1.Size}
}

func (u Update) usesSHA256() bool {
	for _, texts := range []map[string]string{u.Refs, u.Logs} {
		for _, text := range texts {
			firstWord, _, _ := strings.Cut(text, " ")
			if len(firstWord) == 2*sha256.Size {
				return true
			}
		}
	}
	return false
}

// logChanges leaves out the logs that already have their new text.
func (s *Stack) logChanges(texts map[string]string) (_ map[string]logChange, lastIndex uint64, _ error) {
	if len(texts) == 0 {
		return nil, 0, nil
	}
	logs, err := s.logs()
	if err != nil {
		return nil, 0, err
	}
	changes := map[string]logChange{}
	for name, text := range texts {
		change := changeLog(logs.byRef[name], text)
		if len(change.dropped) > 0 || len(change.added) > 0 {
			changes[name] = change
		}
	}
	return changes, logs.lastIndex, nil
}

// changeLog keeps the stored lines that text starts with. A new line can only go
// at the end, so from the first difference on, all are dropped and written again.
func changeLog(stored []storedLine, text string) logChange {
	if text == "" {
		return logChange{dropped: stored} // with any marker
	}
	for len(stored) > 0 && strings.HasPrefix(text, stored[0].text) {
		text = text[len(stored[0].text):]
		stored = stored[1:]
	}
	return logChange{dropped: stored, added: slices.Collect(strings.Lines(text))}
}

func (s *Stack) refRecords(u Update, h header) (records []record, _ error) {
	for _, name := range slices.Sorted(maps.Keys(u.Refs)) {
		if err := checkName(name); err != nil {
			return nil, err
		}
		value := u.Refs[name]
		peeled := cmp.Or(u.Peeled[value], s.peeled[value])
		encoded, err := ref{value: value, peeled: peeled}.record(name, h)
		if err != nil {
			return nil, fmt.Errorf("the ref %q: %w", name, err)
		}
		records = append(records, encoded)
	}
	return records, nil
}

func logRecords(changes map[string]logChange, h header) (records []record, _ error) {
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if err := checkName(name); err != nil {
			return nil, err
		}
		encoded, err := changes[name].records(name, h)
		if err != nil {
			return nil, fmt.Errorf("the log of %q: %w", name, err)
		}
		records = append(records, encoded...)
	}
	return records, nil
}

// records returns the change in order of key, which is newest first.
func (c logChange) records(name string, h header) (records []record, _ error) {
	// A tombstone has the key of what it hides, so its index lies below the table's own range.
	for _, line := range c.dropped {
		records = append(records, record{key: logKey(name, line.index), valueType: logDeleted})
	}
	for at, line := range c.added {
		entry, err := parseLogLine(line)
		if err != nil {
			return nil, err
		}
		encoded, err := entry.record(logKey(name, h.minIndex+uint64(at)), h)
		if err != nil {
			return nil, err
		}
		records = append(records, encoded)
	}
	slices.Reverse(records)
	return records, nil
}
