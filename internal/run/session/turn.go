package session

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/ws/ws/internal/policy/agent"
)

// ServeTurn returns at once, unless an agent's hook started this process as agent.TurnProgram. In that case it makes a
// checkpoint for the agent's turn that has ended, and exits.
func ServeTurn() {
	if len(os.Args) < 2 || os.Args[0] != agent.TurnProgram {
		return
	}
	var input []byte
	if len(os.Args) > 2 {
		input = []byte(os.Args[2])
	} else {
		input, _ = io.ReadAll(io.LimitReader(os.Stdin, 16<<20)) // without input the turn has no label
	}
	if err := markTurn(agent.Begins(os.Args[1]), agent.Prompt(input)); err != nil {
		fmt.Fprintln(os.Stderr, "ws: this turn has no step of its own:", err)
		os.Exit(1) // agents would take the status 2 as an order to go on
	}
	os.Exit(0)
}

// markTurn stores the prompt when an agent's turn begins, and uses it as the label of a checkpoint when the turn ends.
// A turn that the user has interrupted has no end, and gets its checkpoint when the next turn begins.
func markTurn(begins bool, prompt string) error {
	if agent.IsOwnErrand(prompt) {
		return nil
	}
	note := os.Getenv(socketVariable) + ".prompt"
	earlier, err := os.ReadFile(note)
	isOpen := err == nil
	if !begins {
		_ = os.Remove(note) // there may be none
		_, err = CheckpointInside(cmp.Or(string(earlier), prompt))
		return err
	}
	if isOpen {
		if _, err := CheckpointInside(string(earlier)); err != nil {
			return err
		}
	}
	return os.WriteFile(note, []byte(prompt), 0o600)
}
