// Package broker lets a task use a credential that it never gets.
//
// The task has a placeholder. For the host that a credential belongs to, the egress proxy hands
// connections to a Broker in place of the host. That ends their TLS with a certificate of its own,
// and passes each request on:
//
//	task ── placeholder ──▶ Broker ── real value, verified TLS ──▶ host
//	task ◀───── masked ──── Broker ◀────────────────────────────── host
//
// The value goes into headers only, and only to that host. Redirects are not followed, so
// the request that a task then makes elsewhere has the placeholder again.
//
// The broker also stands in for the hosts that a task may only download from, since the proxy can't see inside TLS.
//
//	binding.go     NAME@HOST
//	placeholder.go what a task has in the place of a value
//	broker.go      the hosts that it stands in for
//	exchange.go    one request on its way
//	renew.go       a request for new tokens
//	listen.go      connections
//	authority.go   the certificates that tasks see
//	trust.go       those that the user's own tools accept
//	mask.go        replies; packed.go those in gzip, and frames.go those on a WebSocket
package broker
