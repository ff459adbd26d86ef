package rollback

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/journal"
)

const (
	typeBegin  = "tx.begin"
	typeIntent = "tx.intent"
	typeEnd    = "tx.end"

	// TypeCommit is the type of a transaction's commit record, which holds the plan's Note.
	TypeCommit = "tx.commit"
)

// record is the data of all four record types.
type record struct {
	ID      string          `json:"id"`
	Stages  []text.Raw      `json:"stages,omitempty"`
	Intent  []byte          `json:"intent,omitempty"`
	Note    json.RawMessage `json:"note,omitempty"`
	Outcome string          `json:"outcome,omitempty"`
	Edited  []text.Raw      `json:"edited,omitempty"`
}

func (r record) encode() json.RawMessage {
	data, _ := json.Marshal(r) // strings, bytes and JSON that was already checked
	return data
}

// Pending is the transaction that the journal shows as begun and not ended. If ID is "", there is none. The caller must
// store its Pending in the journal's summary records.
type Pending struct {
	ID        string     `json:"id,omitempty"`
	Stages    []text.Raw `json:"stages,omitempty"` // the staging directories outside Plan.Dir
	Intent    []byte     `json:"intent,omitempty"` // the hash of the list of swaps
	Committed bool       `json:"committed,omitempty"`
}

// Observe updates p with the journal's next record. For a commit record it returns the plan's Note.
func (p *Pending) Observe(r journal.Record) (note json.RawMessage, _ error) {
	if r.Type != typeBegin && r.Type != typeIntent && r.Type != TypeCommit && r.Type != typeEnd {
		return nil, nil
	}
	var data record
	if err := json.Unmarshal(r.Data, &data); err != nil {
		return nil, err
	}
	switch r.Type {
	case typeBegin:
		*p = Pending{ID: data.ID, Stages: data.Stages}
	case typeIntent:
		p.Intent = data.Intent
	case TypeCommit:
		p.Committed = true
	case typeEnd:
		*p = Pending{}
	}
	return data.Note, nil
}

// intent is all that recovery needs to know. It is stored with encoding/gob.
type intent struct {
	Locks  []swap
	Swaps  []swap
	Modes  []dirMode         // parents first
	Mounts map[string]string // for each staging directory outside the state, its filesystem's mount point
}

// swap is one rename between a real path and its slot in staging.
type swap struct {
	Path, Slot string
	HadOld     bool // an entry was at Path before the transaction
	Transient  bool
	OldIno     uint64
	NewIno     uint64 // 0 if the path is only deleted
	NewMark    uint64 // the fingerprint of the staged tree
}

func (in *intent) save(fsys fsx.FS, dir string) ([]byte, error) {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(in); err != nil {
		return nil, err
	}
	hash := fsx.HashBytes(data.Bytes())
	return hash[:], fsx.WriteFile(fsys, dir+"/intent", data.Bytes(), false)
}

var errIntentLost = errors.New("the list of its swaps is missing or damaged")

func loadIntent(fsys fsx.FS, dir string, want []byte) (in intent, _ error) {
	data, err := fsx.ReadFile(fsys, dir+"/intent")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return in, err
	}
	if hash := fsx.HashBytes(data); !bytes.Equal(hash[:], want) {
		return in, errIntentLost
	}
	err = gob.NewDecoder(bytes.NewReader(data)).Decode(&in)
	return in, err
}

// EndsIn reports whether the bytes of a damaged journal segment show that the transaction was committed or ended.
func (p Pending) EndsIn(segment []byte) bool {
	id := `"id":"` + p.ID + `",`
	return bytes.Contains(segment, []byte(id+`"note"`)) || bytes.Contains(segment, []byte(id+`"outcome"`))
}

// Abandon records the end of a transaction without touching its files. It is for a transaction that only looks
// unfinished because the journal was cut.
func Abandon(log *journal.Log, p Pending) error {
	return log.Commit(typeEnd, record{ID: p.ID, Outcome: "abandoned"}.encode())
}
