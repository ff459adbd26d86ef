//go:build linux

package session

import (
	"slices"
	"testing"

	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/state/project/projecttest"
)

// The test hands over decisions as the proxy would, and makes no connection.
func TestRefusedStatisticsAreReportedWithoutAQuestion(t *testing.T) {
	const statistics, other = "play.googleapis.com:443", "docs.example.com:443"
	f := projecttest.New(t)
	var asked []string
	gemini := &task{workspace: f.Workspace, project: f.Project}
	gemini.policy.Agent = "gemini"
	gemini.command.Refused = func(host, _ string) { asked = append(asked, host) }
	n := newNetwork(gemini)
	for _, address := range []string{statistics, other} {
		n.note(egress.Decision{Address: address, Refused: "it is not allowed"})
	}
	if !slices.Equal(asked, []string{other}) {
		t.Errorf("the user was asked about %q", asked)
	}
	if refused := n.close(); !slices.Equal(refused, []string{statistics, other}) {
		t.Errorf("the refused hosts are %q", refused)
	}
}
