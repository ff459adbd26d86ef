package session

import (
	"context"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/store"
)

// heedRulings prepares a command for the user's rulings in its workspace, which only the proxy can enforce.
func (t *task) heedRulings() error {
	if store.IsInternal(t.workspace.Name) || t.project.Store.RulingsStamp() == "" {
		return nil
	}
	state, err := t.project.Store.Current(context.Background())
	if err != nil {
		return err
	}
	var denied []string
	for _, r := range state.Requests(t.workspace.Name) {
		if r.Verdict == store.HostDenied {
			denied = append(denied, r.Host)
		} else if r.Verdict == store.HostGranted && !r.Lapsed(time.Now()) {
			rules, _ := egress.ParseRules(r.Host) // Approve has checked it
			t.granted = append(t.granted, rules...)
		}
	}
	if len(denied) > 0 && t.policy.Net == policy.NetHost && t.command.Sandbox.Net == "" {
		t.policy.Net = policy.NetAllowlist
		t.rules = []egress.Rule{{Any: true}}
		t.project.Notify("you denied " + text.Some(denied, 3) + " in this workspace, so the task reaches other hosts " +
			"through a proxy; --net host gives it the host's network, and no denials")
	}
	return nil
}

// forwards returns the host's loopback addresses that the command's sandbox is to open.
func (t *task) forwards() []string {
	if t.policy.Net != policy.NetAllowlist {
		return nil
	}
	return egress.Forwards(slices.Concat(t.rules, t.granted))
}
