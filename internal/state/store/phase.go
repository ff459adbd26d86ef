package store

import "encoding/json"

// Phase says how a run's view relates to its workspace's layers.
// A run starts as Mounted, and may go on to Listed, from there to Behind and back, and at its end to Drained.
type Phase string

const (
	// Mounted is a view that shows the head's layers, as they were mounted. All in its upper directories is the task's.
	Mounted Phase = ""
	// Listed is a live view: one that has had a checkpoint, or that ws has written to. It shows the head's layers, and
	// the task's changes are what differs from the run's Listing.
	Listed Phase = "listed"
	// Behind is a live view whose workspace has changed, as by a rewind. It still shows the layers Run.Shown.
	Behind Phase = "behind"
	// Drained is a live view whose task has ended. It holds nothing that the layers lack.
	Drained Phase = "drained"
)

// HasListing reports whether the run has been in the phase Listed.
func (run *Run) HasListing() bool { return run != nil && run.Phase != Mounted }

// UnmarshalJSON also reads a run of state format 2, which had flags in the place of a phase.
func (run *Run) UnmarshalJSON(data []byte) error {
	type fields Run // without this method
	stored := struct {
		*fields
		Behind, Drained bool
	}{fields: (*fields)(run)}
	err := json.Unmarshal(data, &stored)
	switch {
	case stored.Drained:
		run.Phase = Drained
	case stored.Behind:
		run.Phase = Behind
	case run.Phase == Mounted && run.Listing != "":
		run.Phase = Listed
	}
	return err
}
