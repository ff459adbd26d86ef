// Package review works out what applying a workspace would do, and shows it.
// It writes to no file.
//
// Plan sets each of a workspace's entries against the real file. Three versions
// meet: the base that the task started from, the task's, and the real one. If
// the real one is still the base, the task's is taken; if both changed, text is
// merged by line; anything else is a conflict. The result is a Review, and the
// same Review is what gets printed and what gets applied, so the two can't differ.
package review
