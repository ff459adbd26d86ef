package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

const commandsUpdate = "available_commands_update"

// command is a slash command that the user types as a prompt, and that the relay carries out itself.
type command struct {
	name, hint, description string
	// run returns what to tell the user. With an error, that is the details of the error.
	run func(r *relay, c call) (string, error)
}

// call is one use of a command.
type call struct {
	ctx      context.Context
	session  string
	args     []string
	attached bool   // the prompt has more than its text, such as a file
	reviewed string // the digest of the changes that /review showed, if /review was the previous prompt
}

func commands() []command {
	return []command{
		{"review", "[PATH…]", "Show all that /apply would make real", (*relay).review},
		{"apply", "[PATH…]", "Make the pending changes real", (*relay).apply},
		{"discard", "[PATH…]", "Drop the pending changes", (*relay).discard},
		{"rewind", "STEP", "Go back to just after a step", (*relay).rewind},
		{"undo", "", "Take back the latest apply, discard or rewind", (*relay).undo},
	}
}

func findCommand(name string) (_ command, found bool) {
	for _, c := range commands() {
		if strings.EqualFold(c.name, name) {
			return c, true
		}
	}
	return command{}, false
}

// offer is the commands that the agent has last listed, for one session.
type offer struct {
	session  string
	commands []any
}

// takeCommands passes on an update. If the update lists the agent's commands, the relay's are added, and replace any of
// the same name: the agent must not describe what /apply does.
func (r *relay) takeCommands(m message) {
	params := decode(m.Params)
	if member[string](params, "update", "sessionUpdate") != commandsUpdate {
		r.send(m)
		return
	}
	own := slices.DeleteFunc(member[[]any](params, "update", "availableCommands"), func(c any) bool {
		_, isTaken := findCommand(strings.Trim(member[string](c, "name"), "/ "))
		return isTaken
	})
	session := member[string](params, "sessionId")
	r.offered = offer{session, own}
	r.offerCommands(session)
}

// offerCommands tells the editor which commands a session has.
func (r *relay) offerCommands(session string) {
	var list []any
	for _, c := range commands() {
		entry := object{"name": c.name, "description": c.description + " (ws)"}
		if c.hint != "" {
			entry["input"] = object{"hint": c.hint}
		}
		list = append(list, entry)
	}
	if r.offered.session == session {
		list = append(list, r.offered.commands...)
	}
	r.update(session, object{"sessionUpdate": commandsUpdate, "availableCommands": list})
}

// startCommand reports whether a prompt is one of the relay's commands, and if so starts it. The command runs in the
// background, so that the user can cancel it. A prompt that starts with two slashes is for the agent's command of that
// name, and loses one slash.
func (r *relay) startCommand(q *request, params object) bool {
	blocks := member[[]any](params, "prompt")
	typed := firstText(blocks)
	if !strings.HasPrefix(typed, "/") {
		return false
	}
	words := wordsOf(typed)
	if _, isHidden := findCommand(strings.TrimPrefix(words[0], "//")); isHidden {
		blocks[0].(object)["text"] = typed[1:]
		return false
	}
	command, found := findCommand(words[0][1:])
	if !found {
		return false
	}
	ctx, cancel := context.WithCancel(r.ctx)
	r.acting.Lock()
	r.mu.Lock()
	r.cancelCommand = cancel
	r.mu.Unlock()
	c := call{ctx, q.session, words[1:], len(blocks) > 1, r.reviewed}
	r.reviewed = ""
	go func() {
		defer r.acting.Unlock()
		defer cancel()
		report, err := command.run(r, c)
		stopReason := "end_turn"
		if err != nil {
			report = explain(err) + "\n" + report
		}
		if ctx.Err() != nil {
			stopReason = "cancelled"
		}
		r.say(c.session, report)
		r.send(success(q.ID, object{"stopReason": stopReason}))
	}()
	return true
}

// wordsOf splits a command at white space. A word in double quotes can hold white space, as a path may.
func wordsOf(typed string) []string {
	words := regexp.MustCompile(`"[^"]+"|\S+`).FindAllString(typed, -1)
	for i, word := range words {
		if len(word) > 2 && strings.HasPrefix(word, `"`) && strings.HasSuffix(word, `"`) {
			words[i] = word[1 : len(word)-1]
		}
	}
	return words
}

func (r *relay) interruptCommand() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cancelCommand != nil {
		r.cancelCommand()
	}
}

func usage(problem, next string) error {
	return workspace.NewError(workspace.ErrUsage, errors.New(problem), next)
}

// checkPaths refuses a call with an attachment or a flag. The user may have meant either to narrow the command, which
// would otherwise apply or discard every file.
func (c call) checkPaths() error {
	if c.attached {
		return usage("nothing was done, since a command takes no attachments", "remove them, and type any paths")
	}
	if slices.ContainsFunc(c.args, func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		return usage("nothing was done, since a command takes no flags here", "run ws in a terminal")
	}
	return nil
}

func (r *relay) review(c call) (string, error) {
	status, err := r.workspace.Review(c.ctx, workspace.ReviewOptions{Paths: c.args})
	if err != nil {
		return "", err
	}
	if status.IsEmpty() && len(c.args) > 0 {
		return fmt.Sprintf("no changes to %s in workspace %q", text.Command(c.args...), status.Workspace), nil
	}
	if status.IsEmpty() {
		return fmt.Sprintf("no changes in workspace %q", status.Workspace), nil
	}
	if len(c.args) == 0 {
		r.reviewed = status.Digest()
	}
	r.showChanges(c.ctx, c.session, "pending", status.Review)
	var list strings.Builder // some editors show no more of a tool call than its title
	fmt.Fprintf(&list, "workspace %q at step %d: %s\n", status.Workspace, status.Step, status.Summary(true))
	err = status.WriteStatus(c.ctx, &list, review.Style{Terminal: true})
	return list.String(), err
}

func (r *relay) apply(c call) (string, error) {
	if err := c.checkPaths(); err != nil {
		return "", err
	}
	outcome, err := r.workspace.Apply(c.ctx, workspace.ApplyOptions{Paths: c.args, Expect: c.reviewed})
	if outcome == nil {
		return "", err
	}
	if err != nil {
		return obstacles(outcome) + "Flags are for ws apply --live, in a terminal.", err
	}
	lines := []string{"nothing to apply"}
	if outcome.Applied {
		lines[0] = "applied " + outcome.Summary(false) + "; take it back with /undo"
	}
	for _, f := range outcome.BriefFindings() {
		lines = append(lines, f.String())
	}
	if len(outcome.LeftOut) > 0 {
		lines = append(lines, "left pending, as you dropped it in ws review -i: "+text.Some(outcome.LeftOut, 5))
	}
	if outcome.Pending > 0 {
		lines = append(lines, "still pending: "+text.Count(outcome.Pending, "change"))
	}
	if outcome.PendingOutside > 0 {
		lines = append(lines, "changes outside the project need ws apply --live --outside, in a terminal")
	}
	if len(outcome.NeededCaches) > 0 {
		lines = append(lines, "the project needs files in the workspace's caches: ws apply --live --caches adds them")
	}
	return strings.Join(lines, "\n"), nil
}

// obstacles lists what has stopped an apply or an undo.
func obstacles(outcome *workspace.Outcome) string {
	var list strings.Builder
	for _, check := range outcome.Checks {
		if !check.OK && !check.Skipped {
			fmt.Fprintf(&list, "the check %s failed:\n%s\n", check.Name, strings.TrimSpace(check.Output))
		}
	}
	if outcome.Review == nil {
		return list.String()
	}
	for _, f := range outcome.Findings {
		if f.Blocking {
			fmt.Fprintln(&list, f)
		}
	}
	for _, change := range outcome.Conflicts() {
		fmt.Fprintf(&list, "conflict: %s: %s\n", outcome.Label(change), change.Conflict)
	}
	return list.String()
}

func (r *relay) discard(c call) (string, error) {
	if err := c.checkPaths(); err != nil {
		return "", err
	}
	done, err := r.workspace.Discard(c.ctx, workspace.DiscardOptions{Paths: c.args})
	switch {
	case err != nil:
		return "", err
	case !done.Undoable:
		return "nothing to discard", nil
	case done.Pending > 0:
		return "discarded; bring it back with /undo\nstill pending: " + text.Count(done.Pending, "change"), nil
	}
	return "discarded; bring it back with /undo", nil
}

func (r *relay) rewind(c call) (string, error) {
	step, err := strconv.Atoi(strings.Join(c.args, " "))
	if err != nil {
		steps, err := r.workspace.Log(c.ctx)
		list := "0  before the first step\n"
		for _, s := range steps {
			list += fmt.Sprintf("%d  %.100s\n", s.Step, cmp.Or(s.Label, text.Command(s.Argv...)))
		}
		return list, cmp.Or(err, usage("which step?", "give its number, as in /rewind 1"))
	}
	if err := r.workspace.Rewind(c.ctx, step); err != nil {
		return "", err
	}
	return fmt.Sprintf("the files are as they were after step %d; bring the later steps back with /undo", step), nil
}

func (r *relay) undo(c call) (string, error) {
	if len(c.args) > 0 {
		return "", usage("nothing was done, since /undo takes no arguments", "to take back a turn, use /rewind")
	}
	w := r.workspace
	done, err := w.Project().Undo(c.ctx, workspace.UndoOptions{Workspace: w.Name(), Live: true})
	switch {
	case done == nil:
		return "", err
	case err != nil:
		return obstacles(&done.Outcome), err
	case done.Operation == "":
		return "nothing to undo", nil
	}
	report := fmt.Sprintf("undid the %s; the changes are pending in workspace %q", done.Operation, done.Workspace)
	if done.Workspace != w.Name() {
		report += fmt.Sprintf("\nThat is not this agent's workspace, which has moved on; see ws review -w %s",
			done.Workspace)
	}
	return report, nil
}
