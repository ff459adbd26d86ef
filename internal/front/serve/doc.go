// Package serve is "ws serve": package workspace as JSON-RPC 2.0, for programs in other languages. docs/library.md
// describes it for the author of a client.
//
// A "call" is a request that has no reply yet, and is named by the request's id. A running command is simply a call
// that lasts: its output goes out as notifications, and its input, signals and cancellation come in as other requests
// that name the call. So there are no handles to leak, and a short command costs one message each way.
//
// Methods lists the protocol. sdk/generate turns that list and its Go types into sdk/schema.json, and the schema into
// each SDK's types.
package serve
