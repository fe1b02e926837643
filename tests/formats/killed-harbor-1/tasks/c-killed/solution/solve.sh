#!/bin/bash
: > /tmp/done
