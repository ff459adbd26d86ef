package registry

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/testing/hosted"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func setPatience(t *testing.T, patience time.Duration) {
	usual := Patience
	t.Cleanup(func() { Patience = usual })
	Patience = patience
}

// push pushes a small image, and returns the error as a user would get it.
func push(ctx context.Context, t *testing.T, host string) error {
	reference, err := Parse(host + "/team/work:1")
	must(t, err)
	image, err := random.Image(1000, 1)
	must(t, err)
	visit := Begin(ctx, reference.Context())
	defer visit.Close()
	return visit.Explain(remote.Write(reference, image, visit.Options()...))
}

func TestEveryKindOfRequestIsRepeatedWhenThrottled(t *testing.T) {
	refused := map[string]bool{}
	proxy := &hosted.Proxy{Password: "secret", Throttle: func(r *http.Request) (string, bool) {
		kind := r.Method + strings.Split(r.URL.Path, "/")[4]
		isFirst := !refused[kind]
		refused[kind] = true
		return "", isFirst
	}}
	host := proxy.Start(t)
	write(t, ".docker/config.json", auths(host, "secret"))
	must(t, push(t.Context(), t, host))
	if !refused["PATCHblobs"] || !refused["PUTmanifests"] {
		t.Errorf("only these were throttled: %v", refused)
	}
}

func TestRetryAfterIsWaitedForAndIsNoSilence(t *testing.T) {
	setPatience(t, 700*time.Millisecond)
	var opens time.Time
	host := (&hosted.Proxy{Throttle: func(*http.Request) (string, bool) {
		if opens.IsZero() {
			opens = time.Now().Add(time.Second)
			return "1", true
		}
		if time.Now().Before(opens) {
			t.Error("it came back early")
		}
		return "", false
	}}).Start(t)
	var notice string
	must(t, push(WithNotice(t.Context(), func(s string) { notice = s }), t, host))
	if !strings.Contains(notice, "trying again in 1s") {
		t.Errorf("the user was told %q", notice)
	}
}

func TestAWaitOfHoursIsReportedAtOnce(t *testing.T) {
	var requests atomic.Int32
	host := (&hosted.Proxy{Throttle: func(*http.Request) (string, bool) {
		requests.Add(1)
		return "21600", true
	}}).Start(t)
	err := push(t.Context(), t, host)
	if !errors.Is(err, fault.Failed) || !strings.Contains(err.Error(), "a wait of 6h") || requests.Load() != 1 {
		t.Errorf("after %d requests: %v", requests.Load(), err)
	}
}

func TestTheCallerSetsHowLongToRetry(t *testing.T) {
	host := (&hosted.Proxy{Throttle: func(*http.Request) (string, bool) { return "", true }}).Start(t)
	err := push(WithRetries(t.Context(), 100*time.Millisecond), t, host)
	if err == nil || !strings.Contains(err.Error(), "still busy") || !strings.Contains(err.Error(), "rate exceeded") {
		t.Errorf("got %v", err)
	}
}

func TestWhatIsRetriedAndForHowLong(t *testing.T) {
	for _, c := range []struct {
		status         int
		retryAfter     string
		usual, patient time.Duration
	}{
		{429, "", longestUnannounced, time.Hour},
		{429, "soon", longestUnannounced, time.Hour},
		{429, "-5", longestUnannounced, time.Hour},
		{429, "60", longestAnnounced, time.Hour},
		{429, "Sun, 06 Nov 1994 08:49:37 GMT", longestAnnounced, time.Hour},
		{503, "5", longestAnnounced, time.Hour},
		{503, "", 0, time.Hour},
		{502, "", 0, time.Hour},
		{500, "", 0, 0},
		{403, "5", 0, 0},
	} {
		header := http.Header{"Retry-After": {c.retryAfter}, "Date": {"Sun, 06 Nov 1994 08:49:07 GMT"}}
		limitIn := func(ctx context.Context) time.Duration {
			response := &http.Response{StatusCode: c.status, Header: header}
			return retrier{&Visit{ctx: ctx}}.retryLimit(&http.Request{}, response, nil)
		}
		usual, patient := limitIn(t.Context()), limitIn(WithRetries(t.Context(), time.Hour))
		if usual != c.usual || patient != c.patient {
			t.Errorf("%v: got %v and %v", c, usual, patient)
		}
	}
}
