package session

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/net/login"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/state/project"
)

// brokeredLogins returns the agent's login files whose tokens the broker holds in the task's place.
func (t *task) brokeredLogins() []string {
	if !t.usesBroker() {
		return nil
	}
	isTasks := func(path string) bool { return t.isInProject(path) || fsx.WithinAny(path, t.policy.Share) }
	return slices.DeleteFunc(t.agentPaths(t.policy.Preset.Login...), isTasks)
}

// withheldLogins returns the login files of which the task gets only the entries that can be brokered. Those of an
// agent that only the user's configuration defines are not among them: ws doesn't know their format, and the user has
// named them for that agent.
func (t *task) withheldLogins() []string {
	return slices.DeleteFunc(t.brokeredLogins(), func(path string) bool {
		isShown := slices.ContainsFunc(t.policy.UsersShow, func(shown string) bool {
			return fsx.Within(path, project.Resolve(shown))
		})
		return isShown || t.policy.Preset.Package == "" || fsx.Base(path) == onlyNames
	})
}

// onlyNames is a file among Gemini CLI's logins that holds no secret.
const onlyNames = "google_accounts.json"

// loginCredentials returns the tokens in the agent's logins and key files. It reads them anew each time, since the
// agent may also run outside the sandbox and renew them there.
func (t *task) loginCredentials() (credentials []broker.Credential) {
	for _, path := range slices.Concat(t.brokeredLogins(), t.agentPaths(t.policy.Preset.Keys...)) {
		data, _ := fsx.ReadFile(fsx.Disk, path) // most agents have only some of their logins
		credentials = append(credentials, login.Credentials(path, data, t.policy.Preset.User.Expand)...)
	}
	return credentials
}

// loginStandIns returns the files that the agent finds in the place of its logins. It tells the user of each login that
// can't be brokered.
func (t *task) loginStandIns() (standIns []policy.StandIn) {
	for _, path := range t.agentPaths(t.policy.Preset.Login...) {
		data, err := fsx.ReadFile(fsx.Disk, path)
		if err != nil || fsx.Base(path) == onlyNames {
			continue
		}
		unbrokered, shown := []string{""}, data
		outcome := "the agent and its commands can read it"
		if slices.Contains(t.withheldLogins(), path) {
			shown = login.Withheld(path, data)
			outcome = "the agent goes without it; --show " + t.project.Abbreviate(path) + " lets the agent read it"
		}
		if slices.Contains(t.brokeredLogins(), path) {
			unbrokered, shown = login.Unbrokered(path, data), login.Concealed(path, shown)
		}
		if !bytes.Equal(shown, data) {
			standIns = append(standIns, policy.StandIn{Path: path, Content: string(shown)})
		}
		for _, entry := range unbrokered {
			name := strings.TrimSpace(t.project.Abbreviate(path) + " " + text.Line(entry))
			t.notifyOnce("the login " + name + " can't be brokered, so " + outcome)
		}
	}
	return standIns
}

// keepRenewal stores new tokens in the real login file that holds spent, the refresh token which was exchanged for
// them. It returns the placeholders for the task.
func (t *task) keepRenewal(spent broker.Credential, tokens broker.Renewal) (broker.Renewal, error) {
	t.logins.Lock()
	defer t.logins.Unlock()
	for _, path := range t.brokeredLogins() {
		data, _ := fsx.ReadFile(fsx.Disk, path) // if the file is missing, the token is not from it
		if renewed, placeholders := login.Renewed(path, data, spent.Name, tokens); renewed != nil {
			// The file keeps its time, so that the agent's next version, with the tokens' expiry, is the newer one.
			return placeholders, login.Replace(path, renewed, fsx.Probe(path).Mtime)
		}
	}
	return nil, errors.New("you have signed out")
}

// keepLoginsAlike copies each login file between the view and the real home whenever one side changes it, so that a
// token which one side renews works for the other.
func (t *task) keepLoginsAlike(ctx context.Context) {
	active := backend.Open(t.workspace, t.head)
	logins := text.Convert[string](t.head.Run.Agent.Logins)
	seen := fsx.ProbeAll(logins)
	repeat(ctx, time.Second, time.Second, 0, func() {
		for i, path := range logins {
			t.logins.Lock()
			_ = active.HandBack(path) // the run's end tries again, and reports any error
			t.logins.Unlock()
			now := fsx.Probe(path)
			if now.Ctime == seen[i].Ctime || !now.IsRegular() {
				continue
			}
			view, err := control.OpenView(t.workspace, t.head)
			if err != nil {
				return // the sandbox is ending
			}
			if active.HandIn(view, path) == nil {
				seen[i] = now
			}
			view.Close()
		}
	})
}
