package index

import (
	"encoding/hex"
	"maps"
	"slices"
)

// resolved is what a path's entries were before its conflict was resolved. The record can't be dropped like a cache:
// git checkout --merge needs it to bring the conflict back.
type resolved struct {
	record  string   // as it is stored
	objects []string // in hex
}

// parseResolved reads the REUC extension: for each path, three modes in octal, and the objects of those that aren't 0.
func parseResolved(body []byte, hashSize int) (records map[string]resolved, ok bool) {
	records = map[string]resolved{}
	r := &reader{data: body}
	for len(r.data) > 0 {
		start := r.data
		name := r.terminated()
		var objects []string
		for _, mode := range []string{r.terminated(), r.terminated(), r.terminated()} {
			if mode == "0" {
				continue
			}
			object := hex.EncodeToString(r.take(hashSize))
			if mode != "160000" {
				objects = append(objects, object)
			}
		}
		records[name] = resolved{string(start[:len(start)-len(r.data)]), objects}
	}
	return records, !r.short
}

// WithResolved returns x with the changes from base to edited made in its records of resolved conflicts. A record that
// x has changed too stays as x has it. A new record is left out unless areThere says that its objects exist.
func (x Index) WithResolved(base, edited Index, areThere func(objects ...string) bool) Index {
	records := map[string]resolved{}
	maps.Copy(records, x.resolved)
	names := slices.AppendSeq(slices.Collect(maps.Keys(base.resolved)), maps.Keys(edited.resolved))
	for _, name := range names {
		was, is := base.resolved[name], edited.resolved[name]
		if was.record == is.record || was.record != x.resolved[name].record {
			continue
		}
		delete(records, name)
		if is.record != "" && areThere(is.objects...) {
			records[name] = is
		}
	}
	x.resolved = records
	return x
}
