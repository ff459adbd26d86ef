package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/ws/ws/internal/base/fault"
)

// go-containerregistry repeats a failed request twice within 4 s, which gets over a dropped connection. This file waits
// out what lasts longer: a rate limit and, if the caller asks, an outage.

// How long one request is repeated while a person waits for the answer.
const (
	longestAnnounced   = 2 * time.Minute  // if the registry says when to come back. Many limits are by the minute
	longestUnannounced = 30 * time.Second // if it does not
)

// The pauses between tries double from firstPause to longestPause, unless the registry asks for longer ones.
const (
	firstPause   = 250 * time.Millisecond
	longestPause = 15 * time.Second
)

type (
	retriesKey struct{}
	noticeKey  struct{}
)

// WithRetries returns a context in which each request is repeated for up to limit: while the registry throttles it, and
// also while the registry is down. It is for work that would be lost if the exchange failed.
func WithRetries(ctx context.Context, limit time.Duration) context.Context {
	return context.WithValue(ctx, retriesKey{}, limit)
}

// WithNotice returns a context in which a Visit calls notify the first time that it has to wait for a second or more.
func WithNotice(ctx context.Context, notify func(string)) context.Context {
	return context.WithValue(ctx, noticeKey{}, notify)
}

// retrier is the http.RoundTripper of a Visit.
type retrier struct{ *Visit }

func (r retrier) RoundTrip(request *http.Request) (*http.Response, error) {
	began := time.Now()
	for backoff := firstPause; ; backoff = min(2*backoff, longestPause) {
		response, err := r.send(request)
		limit := r.retryLimit(request, response, err)
		if limit == 0 {
			return response, err
		}
		asked := retryAfter(response)
		if response != nil {
			err = transport.CheckError(response)
			response.Body.Close()
		}
		left := limit - time.Since(began)
		if left <= 0 || asked > left {
			return nil, r.giveUp(err, asked, time.Since(began))
		}
		// The random part keeps the pods of one Job from all coming back in the same instant.
		pause := min(max(asked, backoff)+rand.N(backoff/4), left)
		if err := r.pause(request.Context(), pause); err != nil {
			return nil, err
		}
	}
}

// spentBody marks the body of a request that has been sent.
type spentBody struct{ io.ReadCloser }

// send makes one try. The mark on a spent body stays in the request, because go-containerregistry too sends a request
// again without rewinding it, when a token has expired during a pause.
func (r retrier) send(request *http.Request) (_ *http.Response, err error) {
	try := request.Clone(request.Context())
	if _, isSpent := request.Body.(spentBody); isSpent {
		if try.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	} else if hasBody(request) && request.GetBody != nil {
		request.Body = spentBody{request.Body}
	}
	response, err := r.silence.roundTrip(r.transport, try)
	if err == nil {
		r.heard(request, response)
	}
	return response, err
}

func hasBody(request *http.Request) bool { return request.Body != nil && request.Body != http.NoBody }

// retryLimit returns for how long a request that has had this result is repeated. It is 0 if the result is final.
func (r retrier) retryLimit(request *http.Request, response *http.Response, err error) time.Duration {
	limit, isPatient := r.ctx.Value(retriesKey{}).(time.Duration)
	isAnnounced := retryAfter(response) > 0
	isThrottled := response != nil && (response.StatusCode == http.StatusTooManyRequests ||
		response.StatusCode == http.StatusServiceUnavailable && isAnnounced)
	switch {
	case hasBody(request) && request.GetBody == nil:
		return 0
	case isPatient && (isThrottled || isOutage(response, err)):
		return limit
	case isThrottled && isAnnounced:
		return longestAnnounced
	case isThrottled:
		return longestUnannounced
	}
	return 0
}

// isOutage reports whether a request did not reach a working registry. Status 500 is not among those results, since
// some registries refuse a manifest with it.
func isOutage(response *http.Response, err error) bool {
	if response == nil {
		failure, _ := errors.AsType[*net.OpError](err)
		return failure != nil && (failure.Op == "dial" || failure.Op == "proxyconnect")
	}
	return response.StatusCode >= http.StatusBadGateway && response.StatusCode <= http.StatusGatewayTimeout
}

// retryAfter returns how long a response asks the client to wait, or 0. The header holds seconds or a date.
func retryAfter(response *http.Response) time.Duration {
	if response == nil {
		return 0
	}
	value := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	then, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(response.Header.Get("Date")) // the two clocks may differ
	if err != nil {
		now = time.Now()
	}
	return max(then.Sub(now), 0)
}

func (r retrier) pause(ctx context.Context, length time.Duration) error {
	if notify, _ := r.ctx.Value(noticeKey{}).(func(string)); notify != nil && length >= time.Second {
		r.notice.Do(func() {
			notify(fmt.Sprintf("%s is busy; trying again in %v", r.host, length.Round(time.Second)))
		})
	}
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// giveUp returns the error for a request that is not repeated again. The error has only the text of the last refusal,
// or go-containerregistry would take it for temporary and start over.
func (r retrier) giveUp(last error, asked, waited time.Duration) error {
	cause := fmt.Sprintf("%s is still busy or down after %v", r.host, waited.Round(time.Second))
	if asked > 0 {
		cause = fmt.Sprintf("%s limits requests, and asks for a wait of %v", r.host, asked.Round(time.Second))
	}
	failure := fault.New(fault.Failed, "%s: %.400s", cause, last.Error())
	if r.isAnonymous.Load() {
		return failure.Next("try again later; a login may raise a limit: docker login %s", r.host)
	}
	return failure.Next("try again later")
}
