package reftable

import (
	"bytes"
	"crypto/sha1"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// content is what a stack should hold.
type content struct{ refs, logs map[string]string }

func (c content) apply(u Update) {
	maps.Copy(c.refs, u.Refs)
	maps.Copy(c.logs, u.Logs)
	maps.DeleteFunc(c.refs, isEmpty)
	maps.DeleteFunc(c.logs, isEmpty)
}

func isEmpty(_, value string) bool { return value == "" }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func contentOf(s *Stack) content { return content{refs: s.Refs(), logs: must(s.Logs())} }

func expectSame(t *testing.T, what string, got, want map[string]string) {
	t.Helper()
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) {
		if got[name] != want[name] {
			t.Fatalf("%s: %s is\n%q, and should be\n%q", what, name, got[name], want[name])
		}
	}
}

func (c content) expect(t *testing.T, want content) {
	t.Helper()
	expectSame(t, "refs", c.refs, want.refs)
	expectSame(t, "logs", c.logs, want.logs)
}

func randomLine(random *rand.Rand, objects []string) string {
	return fmt.Sprintf("%s %s %s %d %s%s\n",
		pick(random, objects...), pick(random, objects...),
		pick(random, "A U Thor <a@example.com>", "Zoë <>"),
		1+random.Int64N(4e9),
		pick(random, "+0000", "-0330", "+0545", "-0030", "+1400"),
		pick(random, "", "\tcommit: a <b> c", "\tnot UTF-8 \xff", "\t"+strings.Repeat("long", 20)))
}

// randomUpdate moves or deletes some branches, and grows, rewrites or deletes their logs.
func randomUpdate(random *rand.Rand, now content, objects []string, size int) Update {
	u := Update{Refs: map[string]string{}, Logs: map[string]string{}}
	for range size {
		name := fmt.Sprintf("refs/heads/b%d", random.IntN(2*size))
		if random.IntN(5) == 0 {
			u.Refs[name] = ""
			u.Logs[name] = ""
			continue
		}
		u.Refs[name] = pick(random, objects...)
		lines := slices.Collect(strings.Lines(now.logs[name]))
		if len(lines) > 0 && random.IntN(3) == 0 {
			at := random.IntN(len(lines))
			lines = slices.Delete(lines, at, at+1)
		}
		for range random.IntN(4) {
			lines = append(lines, randomLine(random, objects))
		}
		u.Logs[name] = strings.Join(lines, "")
	}
	if random.IntN(4) == 0 {
		maps.DeleteFunc(u.Logs, func(name, _ string) bool { return now.refs[name] == "" })
		u.Refs = nil
	}
	return u
}

func fakeObjects(digits int) []string {
	return []string{strings.Repeat("1", digits), strings.Repeat("a", digits), strings.Repeat("f", digits)}
}

// appended returns the tables with those of an update after them.
func appended(tables [][]byte, u Update) [][]byte {
	for _, added := range must(must(Read(tables)).Append(u)) {
		tables = append(slices.Clip(tables), added.Data)
	}
	return tables
}

func TestWhatIsAppendedIsReadBack(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		objects := fakeObjects(pick(random, 40, 64))
		want := content{refs: map[string]string{}, logs: map[string]string{}}
		u := Update{Refs: map[string]string{"HEAD": "ref: refs/heads/b0", "ORIG_HEAD": objects[0]}}
		var tables [][]byte
		for range 8 {
			stack := must(Read(tables))
			if !reflect.DeepEqual(must(stack.Append(u)), must(stack.Append(u))) {
				t.Fatalf("seed %d: one update gave two tables", seed)
			}
			tables = appended(tables, u)
			want.apply(u)
			contentOf(must(Read(tables))).expect(t, want)
			u = randomUpdate(random, want, objects, pick(random, 1, 3, 300))
		}
	}
}

func TestAGrowingLogWritesOnlyItsNewLines(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	first := randomLine(random, fakeObjects(40))
	second := randomLine(random, fakeObjects(40))
	tables := appended(nil, Update{Logs: map[string]string{"HEAD": first}})
	grown := Update{Logs: map[string]string{"HEAD": first + second}}
	tables = appended(tables, grown)
	expectSame(t, "the new table", must(must(Read(tables[1:])).Logs()), map[string]string{"HEAD": second})
	if len(appended(tables, grown)) != len(tables) {
		t.Error("a table was written for no change")
	}
}

func TestUnalignedBlocksAreRead(t *testing.T) {
	// Git always aligns, so the table is put together here: a block for each ref, and no padding.
	h := header{version: versionAnyHash, hashSize: sha1.Size}
	want := map[string]string{}
	data := h.encode()
	recordsAt := len(data) + blockHeaderSize
	for at, object := range fakeObjects(40) {
		name := fmt.Sprint("refs/heads/", at)
		want[name] = object
		block := appendRecord(nil, must(ref{value: object}.record(name, h)), "")
		block = append(appendUint24(block, recordsAt), 0, 1)
		data = appendUint24(append(data, refBlock), recordsAt+len(block))
		data = append(data, block...)
		recordsAt = blockHeaderSize
	}
	data = append(data, h.encodeFooter(positions{})...)
	expectSame(t, "refs", must(Read([][]byte{data})).Refs(), want)
}

func TestNamesStayInTheDirectory(t *testing.T) {
	names := must(Names([]byte("a.ref\n\nb.log\n")))
	if !slices.Equal(names, []string{"a.ref", "b.log"}) {
		t.Errorf("got %q", names)
	}
	for _, list := range []string{"../a\n", "/a\n", "a/b\n", "..\n", ".\n", "a\x00\n", "a\na\n", "a"} {
		if _, err := Names([]byte(list)); err == nil {
			t.Errorf("%q was accepted", list)
		}
	}
}

func TestBadUpdatesAreRefused(t *testing.T) {
	object := fakeObjects(40)[0]
	zero := strings.Repeat("0", 40)
	stack := must(Read(appended(nil, Update{Refs: map[string]string{"a": object}})))
	for _, u := range []Update{
		{Refs: map[string]string{"": object}},
		{Refs: map[string]string{"a\x00b": object}},
		{Refs: map[string]string{strings.Repeat("a", defaultBlockSize): object}},
		{Refs: map[string]string{"a": "ref: "}},
		{Refs: map[string]string{"a": fakeObjects(64)[0]}},
		{Refs: map[string]string{"a": object}, Peeled: map[string]string{object: "x"}},
		{Logs: map[string]string{"a": "words\n"}},
		{Logs: map[string]string{"a": zero + " " + zero + " A <a> 1 +0000\n"}},
		{Logs: map[string]string{"a": zero + " " + object + " A <a> 1 +99999\n"}},
	} {
		if _, err := stack.Append(u); err == nil {
			t.Errorf("%q was accepted", u)
		}
	}
}

// plainHeader is for tables that Append would not write.
var plainHeader = header{version: versionSHA1, blockSize: 1<<24 - 1, hashSize: sha1.Size}

func TestDamageIsRefused(t *testing.T) {
	sound := appended(nil, Update{Refs: map[string]string{"a": fakeObjects(40)[0]}})[0]
	for size := range sound {
		if _, err := Read([][]byte{sound[:size]}); err == nil {
			t.Errorf("the first %d bytes were accepted", size)
		}
	}
	wrongSum := bytes.Clone(sound)
	wrongSum[len(sound)-1]++
	tombstone := []byte{0}
	backwards := []record{{key: "b", value: tombstone}, {key: "a", value: tombstone}}
	disordered := must(writeTable(plainHeader, backwards, nil))
	otherHash := appended(nil, Update{Refs: map[string]string{"a": fakeObjects(64)[0]}})[0]
	for want, tables := range map[string][][]byte{
		"checksum":     {wrongSum},
		"out of order": {disordered},
		"another hash": {sound, otherHash},
	} {
		if _, err := Read(tables); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, which should say %q", err, want)
		}
	}
}

func TestUpdateIndexesDoNotWrap(t *testing.T) {
	h := plainHeader
	h.maxIndex = math.MaxUint64
	stack := must(Read([][]byte{append(h.encode(), h.encodeFooter(positions{})...)}))
	if _, err := stack.Append(Update{Refs: map[string]string{"a": ""}}); err == nil {
		t.Error("a table was written")
	}
}

func TestInflationIsLazyAndBounded(t *testing.T) {
	entry := logEntry{old: fakeObjects(40)[0], new: fakeObjects(40)[1], message: strings.Repeat("a", 8<<20)}
	var entries []record
	for _, name := range []string{"a", "b", "c"} {
		entries = append(entries, must(entry.record(logKey(name, 1), plainHeader)))
	}
	stack := must(Read([][]byte{must(writeTable(plainHeader, nil, entries))}))
	if _, err := stack.Logs(); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestAFieldCannotForgeALine(t *testing.T) {
	object := fakeObjects(40)[0]
	entry := logEntry{old: object, new: object, name: "A\n<x>", email: "> 5", time: 1, message: "one\ntwo"}
	data := must(writeTable(plainHeader, nil, []record{must(entry.record(logKey("a", 1), plainHeader))}))
	want := map[string]string{"a": object + " " + object + " Ax < 5> 1 +0000\tone two\n"}
	expectSame(t, "logs", must(must(Read([][]byte{data})).Logs()), want)
}

// FuzzRead checks that whatever can be read can also be deleted.
func FuzzRead(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, digits := range []int{40, 64} {
		objects := fakeObjects(digits)
		logs := map[string]string{"HEAD": randomLine(random, objects) + randomLine(random, objects)}
		refs := map[string]string{"HEAD": "ref: refs/a", "refs/a": objects[0], "refs/b": objects[1], "refs/c": ""}
		f.Add(appended(nil, Update{Logs: logs})[0])
		f.Add(appended(nil, Update{Refs: refs, Peeled: map[string]string{objects[1]: objects[2]}, Logs: logs})[0])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		stack, err := Read([][]byte{data})
		if err != nil {
			return
		}
		logs, err := stack.Logs()
		if err != nil {
			return
		}
		u := Update{Refs: stack.Refs(), Logs: logs}
		for _, values := range []map[string]string{u.Refs, u.Logs} {
			for name := range values {
				values[name] = ""
			}
		}
		added, err := stack.Append(u)
		if err != nil || len(added) == 0 {
			return
		}
		contentOf(must(Read([][]byte{data, added[0].Data}))).expect(t, content{})
	})
}
