cmake_minimum_required(VERSION 3.20)

project(LAShapeModel)

# Give both when packaging for the extensions catalogue, which needs them to resolve.
set(EXTENSION_HOMEPAGE "" CACHE STRING "The project's home page")
set(EXTENSION_FILES_URL "" CACHE STRING "Where the repository's raw files are served")

set(EXTENSION_CONTRIBUTORS "The LAShapeModel contributors")
set(EXTENSION_DESCRIPTION "Segment the left atrium from one click, build statistical shape models, and plan ablation lines. Research software, not a medical device.")
set(EXTENSION_ICONURL "${EXTENSION_FILES_URL}/Resources/LAShapeModel.png")
set(EXTENSION_SCREENSHOTURLS "${EXTENSION_FILES_URL}/Resources/Screenshots/segment.png ${EXTENSION_FILES_URL}/Resources/Screenshots/plan.png")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE.txt")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(LAShapeModel)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
