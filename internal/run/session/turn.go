package session

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/ws/ws/internal/policy/agent"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/follow"
)

// turnMark starts a message from agent.TurnProgram. The moment, a space and the prompt follow.
const turnMark = questionMark + "turn "

// ServeTurn returns at once, unless an agent's hook started this process as agent.TurnProgram. In that case it reports
// the moment to the ws that started the agent, prints any notice for the model, and exits.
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
	prompt := agent.Prompt(input)
	if agent.IsOwnErrand(prompt) {
		os.Exit(0)
	}
	if id := agent.Conversation(input); id != "" {
		_, _ = request(conversationMark + id) // the next request reports a ws that does not answer
	}
	answer, err := request(turnMark + os.Args[1] + " " + prompt)
	if err != nil {
		fmt.Fprintln(os.Stderr, "ws: this turn may have no step of its own:", err)
	}
	if answer.Notice != "" {
		fmt.Print(agent.Reply(input, answer.Notice))
	} else if err != nil { // agents ignore the output of a hook that fails
		os.Exit(1) // and would take the status 2 as an order to go on
	}
	os.Exit(0)
}

// answerTurn acts on a message from agent.TurnProgram. A turn's prompt becomes the label of a checkpoint when the turn
// ends. A turn that the user has interrupted has no end, and gets its checkpoint when the next turn begins.
func (t *task) answerTurn(ctx context.Context, message string, recorder *follow.Recorder) (answer checkpointAnswer) {
	if t.policy.Agent == "" {
		return checkpointAnswer{Error: "this command is no agent"}
	}
	turn := control.OwnTurn(t.workspace)
	if turn.IsFromOutside {
		return answer
	}
	var err, noticeErr error
	switch moment, prompt, _ := strings.Cut(message, " "); moment {
	case agent.Begins:
		if turn.IsOpen {
			answer.Step, err = t.checkpoint(ctx, string(turn.Prompt), recorder)
		}
		turn.Begin(t.workspace, prompt)
		if t.command.Notice != nil {
			answer.Notice, noticeErr = t.command.Notice(ctx)
		}
	case agent.Ends:
		answer.Step, err = t.checkpoint(ctx, turn.End(prompt), recorder)
	case agent.Asks, agent.Resumes:
		turn.Ask(moment == agent.Asks)
	default:
		err = fmt.Errorf("%.20q is none of begin, end, ask and resume", moment)
	}
	if err := cmp.Or(err, noticeErr); err != nil {
		answer.Error = err.Error()
	}
	return answer
}

// labelUnfinishedTurn gives the command's last step the prompt of a turn that was cut short, as by a kill or a crash.
func (t *task) labelUnfinishedTurn() {
	if t.policy.Agent != "" || t.command.Quiet { // an editor's agent may have no name, but is quiet
		turn := control.OwnTurn(t.workspace)
		t.record.Label = turn.Unfinished()
	}
}

// sealTurnSoFar makes a step of what an agent has done in its present turn, before the command visits that agent. The
// agent's work would otherwise be in the command's step, and a revert of that step would take the work away.
func (t *task) sealTurnSoFar(ctx context.Context) {
	if t.command.visited == nil || control.OpenPrompt(t.workspace) == "" {
		return
	}
	if _, _, err := control.Checkpoint(ctx, t.workspace, "", nil); err != nil {
		t.project.Notify("this command's step will hold some of the agent's turn: " + err.Error())
	}
}
