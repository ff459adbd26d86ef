// Attempts tries several commands at once, each in a workspace of its own, and
// applies the first after which the tests pass.
//
//	go run ./examples/attempts 'go test ./...' 'go get -u ./...' 'go get -u=patch ./...'
package main
