"""The stock Django admin over two models. Nothing in this folder knows about readproof."""

import os
import sys

from django.core.management import execute_from_command_line

os.environ["DJANGO_SETTINGS_MODULE"] = "clinic.settings"
execute_from_command_line(sys.argv)
