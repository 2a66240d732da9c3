// Package recovery tests what happens when runners, servers, databases, disks and connections fail.
// Its leases are short, so no other end-to-end package runs beside it.
package recovery
